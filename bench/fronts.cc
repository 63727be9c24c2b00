// One model run through each native interface, for bench/fronts.py to call. Each `open_*` returns
// a function that fills the output from the input, as a user's loop would.
#include <mxnet-cpp/MxNetCpp.h>
#include <mxnet/c_predict_api.h>
#include <smalti/model.h>
#include <smalti/smalti.h>

#include <algorithm>
#include <fstream>
#include <functional>
#include <sstream>

namespace {

using Run = std::function<void(const float* input, float* output, uint32_t output_size)>;

struct Request {
  const char* symbol;
  const char* params;
  smalti::Shape shape;
};

void check(int status, const char* (*message)()) {
  if (status != 0) throw std::runtime_error(message());
}

Run open_c(const Request& request) {
  smalti_model* model = nullptr;
  check(smalti_model_load(request.symbol, nullptr, &model), smalti_last_error);
  return [model, shape = request.shape](const float* input, float* output, uint32_t size) {
    const smalti_tensor tensor = {SMALTI_FLOAT32, static_cast<int32_t>(shape.size()), shape.data(),
                                  const_cast<float*>(input)};
    smalti_outputs* outputs = nullptr;
    check(smalti_model_run(model, &tensor, 1, &outputs), smalti_last_error);
    std::copy_n(static_cast<float*>(smalti_outputs_tensors(outputs, nullptr)->data), size, output);
    smalti_outputs_free(outputs);
  };
}

Run open_cpp(const Request& request) {
  return [model = smalti::Model::load(request.symbol), shape = request.shape](
             const float* input, float* output, uint32_t size) {
    const smalti::Tensor tensor(smalti::DType::kFloat32, shape, input);
    std::copy_n(model.run({&tensor, 1})[0].values<float>().data(), size, output);
  };
}

std::string contents(const char* path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

Run open_predict(const Request& request) {
  const std::vector<uint32_t> dims(request.shape.begin(), request.shape.end());
  const uint32_t starts[] = {0, static_cast<uint32_t>(dims.size())};
  const char* key = "data";
  const std::string params = contents(request.params);
  PredictorHandle handle = nullptr;
  check(MXPredCreate(contents(request.symbol).c_str(), params.data(),
                     static_cast<int>(params.size()), 1, 0, 1, &key, starts, dims.data(), &handle),
        MXGetLastError);
  return [=, count = mxnet::cpp::Shape(dims).Size()](const float* in, float* out, uint32_t size) {
    check(MXPredSetInput(handle, key, in, count), MXGetLastError);
    check(MXPredForward(handle), MXGetLastError);
    check(MXPredGetOutput(handle, 0, out, size), MXGetLastError);
  };
}

Run open_executor(const Request& request) {
  using namespace mxnet::cpp;
  const Context cpu = Context::cpu();
  std::map<std::string, NDArray> arguments;
  std::map<std::string, NDArray> auxiliaries;
  for (const auto& [name, array] : NDArray::LoadToMap(request.params)) {
    (name.starts_with("aux:") ? auxiliaries : arguments)[name.substr(4)] = array;
  }
  NDArray data(std::vector<mx_uint>(request.shape.begin(), request.shape.end()), cpu, false);
  arguments["data"] = data;
  Executor* executor = Symbol::Load(request.symbol).SimpleBind(cpu, arguments, {}, {}, auxiliaries);
  return [=](const float* input, float* output, uint32_t size) mutable {
    data.SyncCopyFromCPU(input, data.Size());
    executor->Forward(false);
    executor->outputs[0].SyncCopyToCPU(output, size);
  };
}

}  // namespace

extern "C" void* open_front(int front, const char* symbol, const char* params, const int64_t* shape,
                            int rank) {
  constexpr Run (*kOpeners[])(const Request&) = {open_c, open_cpp, open_predict, open_executor};
  return new Run(kOpeners[front]({symbol, params, {shape, shape + rank}}));
}

extern "C" void run_front(void* run, const float* input, float* output, uint32_t output_size) {
  (*static_cast<Run*>(run))(input, output, output_size);
}
