#include "mxnet/c_predict_api.h"

#include "capi/engine/edge.h"
#include "capi/mxnet/predictor.h"
#include "ops/framework/visit.h"
#include "ops/math/halves.h"

using namespace smalti;
using namespace smalti::capi;

namespace {

int status_of(FunctionRef<void()> work) { return guarded(work) == SMALTI_OK ? 0 : -1; }

std::shared_ptr<const MappedFile> copy_of(const void* bytes, int size) {
  require(size >= 0, "the size of the weights is {}", size);
  return std::make_shared<const MappedFile>(
      array_at(static_cast<const std::byte*>(bytes), size, "the buffer of weights"));
}

Blueprint read_model(const char* json, const void* params, int params_size, int dev_type,
                     int dev_id) {
  Blueprint blueprint = {.symbol = std::make_shared<const mxnet::Symbol>(
                             mxnet::read_symbol(present(json, "the symbol's JSON"))),
                         .weights = {.likely_cause = "no weights were given"},
                         .device = device_named(dev_type, dev_id)};
  blueprint.heads = blueprint.symbol->heads;
  if (params_size == 0) return blueprint;
  try {
    blueprint.weights = mxnet::read_weights(copy_of(params, params_size));
  } catch (const Error&) {
    rethrow_at("the weights");
  }
  return blueprint;
}

NamedShapes read_shapes(uint32_t count, const char** keys, const uint32_t* starts,
                        const uint32_t* dims) {
  NamedShapes shapes;
  for (uint32_t i = 0; i < count; ++i) {
    const char* key = present(present(keys, "the array of keys")[i], "a key");
    const std::span bounds = array_at(starts, size_t{count} + 1, "the array of starts");
    require(bounds[i] <= bounds[i + 1], "the shape of \"{}\" ends before it starts", key);
    const std::span sizes = array_at(dims, bounds[i + 1], "the array of sizes").subspan(bounds[i]);
    shapes[key].assign(sizes.begin(), sizes.end());
  }
  return shapes;
}

Predictor& predictor(PredictorHandle handle) {
  return *static_cast<Predictor*>(present(handle, "the handle"));
}

int create_predictor(PredictorHandle* out, FunctionRef<Predictor()> make) {
  return status_of([&] {
    present(out, "the place for the handle");
    *out = new Predictor(make());
  });
}

/// An NDListHandle is a vector of these.
struct ListedArray {
  ListedArray(std::string key, const Tensor& tensor)
      : name(std::move(key)), shape(narrowed(tensor.shape())), values(tensor) {
    if (tensor.dtype() == DType::kFloat32) return;
    values = Tensor(DType::kFloat32, tensor.shape());
    float* to = values.values<float>().data();
    if (tensor.dtype() == DType::kFloat16) {
      const auto* halves = static_cast<const uint16_t*>(tensor.data());
      std::transform(halves, halves + tensor.size(), to, ops::FromHalf());
      return;
    }
    ops::visit(tensor.dtype(), [&]<class T>(T /*zero*/) {
      std::copy_n(static_cast<const T*>(tensor.data()), tensor.size(), to);
    });
  }

  std::string name;
  std::vector<uint32_t> shape;
  Tensor values;
};
using List = std::vector<ListedArray>;

}  // namespace

const char* MXGetLastError() { return smalti_last_error(); }

int MXPredCreate(const char* json, const void* params, int params_size, int dev_type, int dev_id,
                 uint32_t count, const char** keys, const uint32_t* starts, const uint32_t* dims,
                 PredictorHandle* out) {
  return MXPredCreateMultiThread(json, params, params_size, dev_type, dev_id, count, keys, starts,
                                 dims, 1, out);
}

int MXPredCreateEx(const char* json, const void* params, int params_size, int dev_type, int dev_id,
                   uint32_t count, const char** keys, const uint32_t* starts, const uint32_t* dims,
                   uint32_t type_count, const char** type_keys, const int* types,
                   PredictorHandle* out) {
  return create_predictor(out, [&] {
    Blueprint blueprint = read_model(json, params, params_size, dev_type, dev_id);
    for (uint32_t i = 0; i < type_count; ++i) {
      blueprint.fed[present(present(type_keys, "the array of keys")[i], "a key")] =
          mxnet::dtype_of_code(present(types, "the array of types")[i]);
    }
    return Predictor(std::move(blueprint), read_shapes(count, keys, starts, dims));
  });
}

int MXPredCreatePartialOut(const char* json, const void* params, int params_size, int dev_type,
                           int dev_id, uint32_t count, const char** keys, const uint32_t* starts,
                           const uint32_t* dims, uint32_t output_count, const char** output_keys,
                           PredictorHandle* out) {
  return create_predictor(out, [&] {
    Blueprint blueprint = read_model(json, params, params_size, dev_type, dev_id);
    if (output_count > 0) blueprint.heads.clear();
    for (const char* key : array_at(output_keys, output_count, "the array of outputs")) {
      blueprint.heads.push_back(blueprint.symbol->find(present(key, "an output's key")));
    }
    return Predictor(std::move(blueprint), read_shapes(count, keys, starts, dims));
  });
}

int MXPredCreateMultiThread(const char* json, const void* params, int params_size, int dev_type,
                            int dev_id, uint32_t count, const char** keys, const uint32_t* starts,
                            const uint32_t* dims, int handle_count, PredictorHandle* out) {
  return status_of([&] {
    present(out, "the place for the handle");
    require(handle_count >= 1, "the number of handles must be 1 or more, but is {}", handle_count);
    std::vector<std::unique_ptr<Predictor>> made;
    made.push_back(
        std::make_unique<Predictor>(read_model(json, params, params_size, dev_type, dev_id),
                                    read_shapes(count, keys, starts, dims)));
    while (std::ssize(made) < handle_count) {
      made.push_back(std::make_unique<Predictor>(made[0]->reshaped({})));
    }
    for (std::unique_ptr<Predictor>& one : made) *out++ = one.release();
  });
}

int MXPredReshape(uint32_t count, const char** keys, const uint32_t* starts, const uint32_t* dims,
                  PredictorHandle handle, PredictorHandle* out) {
  return create_predictor(
      out, [&] { return predictor(handle).reshaped(read_shapes(count, keys, starts, dims)); });
}

int MXPredGetOutputShape(PredictorHandle handle, uint32_t index, uint32_t** dims, uint32_t* rank) {
  return status_of([&] {
    std::vector<uint32_t>& shape = predictor(handle).output_shape(index);
    std::tie(*present(dims, "the place for the sizes"), *present(rank, "the place for the rank")) =
        std::pair(shape.data(), static_cast<uint32_t>(shape.size()));
  });
}

int MXPredGetOutputType(PredictorHandle handle, uint32_t index, int* type) {
  return status_of([&] {
    *present(type, "the place for the type") = mxnet::code_of(predictor(handle).output_type(index));
  });
}

int MXPredSetInput(PredictorHandle handle, const char* key, const float* data, uint32_t size) {
  return status_of([&] { predictor(handle).set_input(present(key, "the key"), data, size); });
}

int MXPredForward(PredictorHandle handle) {
  return status_of([&] { predictor(handle).forward(); });
}

int MXPredPartialForward(PredictorHandle handle, int step, int* left) {
  return status_of([&] {
    Predictor& chosen = predictor(handle);
    present(left, "the place for the steps left");
    require(step >= 0, "the step is {}", step);
    if (step == 0) chosen.forward();
    *left = 0;
  });
}

int MXPredGetOutput(PredictorHandle handle, uint32_t index, float* data, uint32_t size) {
  return status_of([&] { predictor(handle).get_output(index, data, size); });
}

int MXPredSetMonitorCallback(PredictorHandle handle, PredMonitorCallback callback, void* context,
                             bool all) {
  return status_of([&] {
    const Predictor::Monitor monitor = [=](const std::string& name, const Tensor& value) {
      List list = {{name, value}};
      callback(name.c_str(), &list, context);
    };
    predictor(handle).set_monitor(callback != nullptr ? monitor : nullptr, all);
  });
}

int MXPredFree(PredictorHandle handle) {
  delete static_cast<Predictor*>(handle);
  return 0;
}

int MXNDListCreate(const char* bytes, int size, NDListHandle* out, uint32_t* length) {
  return status_of([&] {
    present(out, "the place for the list");
    present(length, "the place for the length");
    auto list = std::make_unique<List>();
    for (const auto& [name, value] : mxnet::read_params(copy_of(bytes, size))) {
      list->emplace_back(name, value ? value->tensor() : Tensor());
    }
    *length = static_cast<uint32_t>(list->size());
    *out = list.release();
  });
}

int MXNDListGet(NDListHandle list, uint32_t index, const char** key, const float** data,
                const uint32_t** dims, uint32_t* rank) {
  return status_of([&] {
    const List& arrays = *static_cast<List*>(present(list, "the list"));
    require(index < arrays.size(), "there is no array {}; the list has {}", index, arrays.size());
    require(key != nullptr && data != nullptr && dims != nullptr && rank != nullptr,
            "a place for a result is NULL");
    *key = arrays[index].name.c_str();
    *data = arrays[index].values.values<float>().data();
    *dims = arrays[index].shape.data();
    *rank = static_cast<uint32_t>(arrays[index].shape.size());
  });
}

int MXNDListFree(NDListHandle list) {
  delete static_cast<List*>(list);
  return 0;
}
