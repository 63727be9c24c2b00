#include "smalti/model.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <deque>

#include "base/os/mapped_file.h"
#include "capi/engine/edge.h"

using namespace smalti;
using namespace smalti::capi;

namespace {

/// A model's inputs or outputs as C sees them.
class Description {
 public:
  explicit Description(const std::vector<ValueInfo>& values) {
    for (const ValueInfo& value : values) {
      Shape& shape = shapes_.emplace_back();
      for (const Dimension& axis : value.shape.value_or(std::vector<Dimension>())) {
        shape.push_back(axis.size.value_or(-1));
      }
      views.push_back({value.name.c_str(), static_cast<smalti_dtype>(value.dtype),
                       value.shape ? static_cast<int32_t>(shape.size()) : -1, shape.data()});
    }
  }

  std::vector<smalti_value_info> views;

 private:
  std::deque<Shape> shapes_;
};

template <class T>
const T* counted(const std::vector<T>* items, size_t* count) {
  if (count != nullptr) *count = items != nullptr ? items->size() : 0;
  return items != nullptr ? items->data() : nullptr;
}

}  // namespace

struct smalti_options : LoadOptions {};

struct smalti_model {
  Model model;
  Description inputs{model.inputs()};
  Description outputs{model.outputs()};
};

struct smalti_outputs {
  explicit smalti_outputs(std::vector<Tensor> results) : tensors(std::move(results)) {
    for (Tensor& tensor : tensors) {
      if (tensor.items() != nullptr) fail<UnsupportedError>("C cannot be given a sequence");
      views.push_back({static_cast<smalti_dtype>(tensor.dtype()),
                       static_cast<int32_t>(tensor.shape().size()), tensor.shape().data(),
                       tensor.data()});
    }
  }

  std::vector<Tensor> tensors;
  std::vector<smalti_tensor> views;
};

struct smalti_future {
  Future future;
};

struct smalti_profile {
  explicit smalti_profile(Profile taken) : profile(std::move(taken)) {
    const auto joined = [&](const std::vector<std::string>& names) {
      return texts.emplace_back(fmt::to_string(fmt::join(names, "+"))).c_str();
    };
    for (const StepProfile& step : profile.steps) {
      steps.push_back({joined(step.nodes), joined(step.operators), step.kernel.c_str(),
                       step.threads, step.flops, step.seconds});
    }
  }

  Profile profile;
  std::deque<std::string> texts;
  std::vector<smalti_step> steps;
};

namespace {

/// Stores a new handle, and leaves `*result` alone if `make` throws.
template <class Handle, class Make>
smalti_status create(Handle** result, const Make& make) {
  return guarded([&] {
    present(result, "the place for the result");
    *result = new Handle{make()};
  });
}

const Model& model_of(const smalti_model* handle) { return present(handle, "the model")->model; }

LoadOptions options_of(const smalti_options* handle) {
  return handle != nullptr ? *handle : smalti_options();
}

std::span<const smalti_tensor> checked_inputs(const Model& model, const smalti_tensor* inputs,
                                              size_t count) {
  require(count == model.inputs().size(), "the model takes {} inputs, but got {}",
          model.inputs().size(), count);
  return array_at(inputs, count, "the array of inputs");
}

std::vector<Tensor> inputs_for(const Model& model, const smalti_tensor* inputs, size_t count) {
  std::vector<Tensor> tensors;
  for (const smalti_tensor& input : checked_inputs(model, inputs, count)) {
    tensors.push_back(borrowed(&input, model.inputs()[tensors.size()].name));
  }
  return tensors;
}

}  // namespace

smalti_status smalti_options_create(smalti_options** options) {
  return create(options, [] { return smalti_options(); });
}

void smalti_options_free(smalti_options* options) { delete options; }

smalti_status smalti_options_set_threads(smalti_options* options, int threads) {
  return guarded([&] { present(options, "options")->threads = threads; });
}

smalti_status smalti_options_set_op_threads(smalti_options* options, const char* name,
                                            int threads) {
  return guarded([&] { present(options, "options")->op_threads[present(name, "name")] = threads; });
}

smalti_status smalti_options_set_device(smalti_options* options, const char* device) {
  return guarded([&] { present(options, "options")->device = present(device, "device"); });
}

smalti_status smalti_options_set_precision(smalti_options* options, const char* precision) {
  return guarded([&] { present(options, "options")->precision = present(precision, "precision"); });
}

smalti_status smalti_options_set_calibration(smalti_options* options, const char* calibration) {
  return guarded(
      [&] { present(options, "options")->calibration = present(calibration, "calibration"); });
}

smalti_status smalti_options_set_weights(smalti_options* options, const char* path) {
  return guarded([&] { present(options, "options")->weights = utf8_path(present(path, "path")); });
}

smalti_status smalti_options_add_output(smalti_options* options, const char* name) {
  return guarded([&] { present(options, "options")->outputs.emplace_back(present(name, "name")); });
}

smalti_status smalti_model_load(const char* path, const smalti_options* options,
                                smalti_model** model) {
  return create(model,
                [&] { return Model::load(utf8_path(present(path, "path")), options_of(options)); });
}

smalti_status smalti_model_from_bytes(const void* bytes, size_t size, const smalti_options* options,
                                      smalti_model** model) {
  return create(model, [&] {
    return Model::from_bytes(array_at(static_cast<const std::byte*>(bytes), size, "bytes"),
                             options_of(options));
  });
}

void smalti_model_free(smalti_model* model) { delete model; }

const smalti_value_info* smalti_model_inputs(const smalti_model* model, size_t* count) {
  return counted(model != nullptr ? &model->inputs.views : nullptr, count);
}

const smalti_value_info* smalti_model_outputs(const smalti_model* model, size_t* count) {
  return counted(model != nullptr ? &model->outputs.views : nullptr, count);
}

smalti_status smalti_model_prepare(const smalti_model* model, const smalti_tensor* inputs,
                                   size_t count) {
  return guarded([&] {
    const Model& loaded = model_of(model);
    if (count > 0) checked_inputs(loaded, inputs, count);
    std::map<std::string, Shape> shapes;
    for (size_t i = 0; i < count; ++i) shapes[loaded.inputs()[i].name] = shape_of(inputs[i]);
    loaded.prepare(shapes);
  });
}

smalti_status smalti_model_run(const smalti_model* model, const smalti_tensor* inputs, size_t count,
                               smalti_outputs** outputs) {
  return create(outputs, [&] {
    const Model& loaded = model_of(model);
    return loaded.run(inputs_for(loaded, inputs, count));
  });
}

const smalti_tensor* smalti_outputs_tensors(const smalti_outputs* outputs, size_t* count) {
  return counted(outputs != nullptr ? &outputs->views : nullptr, count);
}

void smalti_outputs_free(smalti_outputs* outputs) { delete outputs; }

smalti_status smalti_model_submit(const smalti_model* model, const smalti_tensor* inputs,
                                  size_t count, smalti_callback on_done, void* context,
                                  smalti_future** future) {
  const auto submit = [&] {
    const Model& loaded = model_of(model);
    return loaded.submit(inputs_for(loaded, inputs, count), [=](const Future& ended) {
      const smalti_future handle = {ended};
      if (on_done != nullptr) on_done(&handle, context);
    });
  };
  return future != nullptr ? create(future, submit) : guarded([&] { submit(); });
}

smalti_status smalti_future_get(const smalti_future* future, smalti_outputs** outputs) {
  return create(outputs, [&] { return present(future, "the future")->future.get(); });
}

smalti_timing smalti_future_timing(const smalti_future* future) {
  const Timing timing = future != nullptr ? future->future.timing() : Timing();
  return {timing.queued, timing.compute, timing.transfer};
}

int smalti_future_done(const smalti_future* future) {
  return future != nullptr && future->future.done();
}

int smalti_future_cancel(smalti_future* future) {
  return future != nullptr && future->future.cancel();
}

void smalti_future_free(smalti_future* future) {
  smalti_future_timing(future);
  delete future;
}

smalti_status smalti_model_profile(const smalti_model* model, const smalti_tensor* inputs,
                                   size_t count, int runs, smalti_profile** profile) {
  return create(profile, [&] {
    const Model& loaded = model_of(model);
    return loaded.profile(inputs_for(loaded, inputs, count), runs);
  });
}

const smalti_step* smalti_profile_steps(const smalti_profile* profile, size_t* count) {
  return counted(profile != nullptr ? &profile->steps : nullptr, count);
}

double smalti_profile_seconds(const smalti_profile* profile) {
  return profile != nullptr ? profile->profile.seconds : 0;
}

const char* smalti_profile_trace(const smalti_profile* profile) {
  return profile != nullptr ? profile->profile.trace.c_str() : "";
}

void smalti_profile_free(smalti_profile* profile) { delete profile; }
