#include "bindings/engine/model.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "base/fail.h"
#include "base/interruption.h"
#include "bindings/common/arrays.h"
#include "bindings/common/gil.h"
#include "import/checkpoint/checkpoint.h"
#include "smalti/model.h"

namespace smalti::bindings {
namespace {

std::string list_inputs(const Model& model) {
  std::string text;
  for (const ValueInfo& input : model.inputs()) {
    text += fmt::format("{}\"{}\" {}", text.empty() ? "" : ", ", input.name, describe(input));
  }
  return text;
}

Tensor to_input(const ValueInfo& input, nb::handle given) {
  if (!input.is_sequence) return to_tensor(given);
  require(nb::isinstance<nb::list>(given) || nb::isinstance<nb::tuple>(given),
          "expected a list of arrays, but got {}", nb::inst_name(given).c_str());
  std::vector<Tensor> items;
  for (const nb::handle item : given) items.push_back(to_tensor(item));
  return Tensor::sequence(input.dtype, std::move(items));
}

nb::object to_output(Tensor tensor) {
  if (tensor.items() == nullptr) return to_numpy(std::move(tensor));
  nb::list arrays;
  for (const Tensor& item : *tensor.items()) arrays.append(to_numpy(item));
  return arrays;
}

std::vector<Tensor> to_inputs(const Model& model, const nb::dict& arrays) {
  for (const auto [key, array] : arrays) {
    const std::string name = nb::str(key).c_str();
    const auto has_name = [&](const ValueInfo& input) { return input.name == name; };
    if (std::none_of(model.inputs().begin(), model.inputs().end(), has_name)) {
      fail("the model has no input \"{}\"; it takes {}", name, list_inputs(model));
    }
  }
  std::vector<Tensor> tensors;
  for (const ValueInfo& input : model.inputs()) {
    const nb::str name(input.name.data(), input.name.size());
    if (!arrays.contains(name)) {
      fail("the input \"{}\" is missing; the model takes {}", input.name, list_inputs(model));
    }
    try {
      tensors.push_back(to_input(input, arrays[name]));
    } catch (const Error&) {
      rethrow_at(fmt::format("the input \"{}\"", input.name));
    }
  }
  return tensors;
}

nb::dict to_outputs(const Model& model, std::vector<Tensor> tensors) {
  nb::dict arrays;
  for (size_t i = 0; i < tensors.size(); ++i) {
    arrays[nb::cast(model.outputs()[i].name)] = to_output(std::move(tensors[i]));
  }
  return arrays;
}

/// Tuples of name, dtype, shape and whether it is a sequence.
nb::list to_python(const std::vector<ValueInfo>& values) {
  nb::list result;
  for (const ValueInfo& value : values) {
    nb::list axes;
    for (const Dimension& axis : value.shape.value_or(std::vector<Dimension>())) {
      axes.append(axis.size           ? nb::cast(*axis.size)
                  : axis.name.empty() ? nb::none()
                                      : nb::cast(axis.name));
    }
    result.append(nb::make_tuple(value.name, std::string(name_of(value.dtype)),
                                 value.shape ? nb::object(nb::tuple(axes)) : nb::none(),
                                 value.is_sequence));
  }
  return result;
}

nb::tuple to_python(const Profile& profile) {
  nb::list steps;
  for (const StepProfile& step : profile.steps) {
    steps.append(nb::make_tuple(step.nodes, step.operators, step.kernel, step.threads, step.flops,
                                step.seconds, to_python(step.inputs), to_python(step.outputs),
                                step.weight_bytes));
  }
  return nb::make_tuple(steps, profile.seconds, profile.trace, profile.overruled);
}

nb::dict run(const Model& model, const nb::dict& arrays, Profile* profile = nullptr) {
  const std::vector<Tensor> inputs = to_inputs(model, arrays);
  std::vector<Tensor> outputs;
  {
    const WithoutGil unlocked;
    outputs = model.run(inputs, {.profile = profile});
  }
  return to_outputs(model, std::move(outputs));
}

nb::tuple profile(const Model& model, const nb::dict& arrays, int runs) {
  const std::vector<Tensor> inputs = to_inputs(model, arrays);
  Profile result;
  {
    const WithoutGil unlocked;
    result = model.profile(inputs, runs);
  }
  return to_python(result);
}

/// The outputs and the profile of one run.
nb::tuple run_profiled(const Model& model, const nb::dict& arrays) {
  Profile result;
  const nb::dict outputs = run(model, arrays, &result);
  return nb::make_tuple(outputs, to_python(result));
}

}  // namespace

void bind_model(nb::module_& module) {
  nb::class_<Future>(module, "Future")
      .def("running", &Future::running)
      .def("cancel", &Future::cancel)
      .def("timing", [](const Future& future) {
        const Timing timing = future.timing();
        return nb::make_tuple(timing.queued, timing.compute, timing.transfer);
      });

  using OpThreads = std::map<std::string, int>;
  nb::class_<Model>(module, "Model")
      .def_static(
          "load",
          [](const std::filesystem::path& path, int threads, const OpThreads& op_threads,
             const std::string& device, const std::filesystem::path& weights,
             const std::vector<std::string>& outputs, const std::string& precision,
             const std::filesystem::path& calibration) {
            return Model::load(
                path, {threads, op_threads, device, weights, outputs, precision, calibration});
          },
          Unlocked())
      .def_static(
          "from_bytes",
          [](const nb::bytes& bytes, int threads, const OpThreads& op_threads,
             const std::string& device, const std::filesystem::path& weights,
             const std::vector<std::string>& outputs, const std::string& precision,
             const std::filesystem::path& calibration) {
            const std::span contents(static_cast<const std::byte*>(bytes.data()), bytes.size());
            const WithoutGil unlocked;
            return Model::from_bytes(
                contents, {threads, op_threads, device, weights, outputs, precision, calibration});
          })
      .def("inputs", [](const Model& model) { return to_python(model.inputs()); })
      .def("outputs", [](const Model& model) { return to_python(model.outputs()); })
      .def("values",
           [](const Model& model, const std::map<std::string, Shape>& shapes) {
             return to_python(model.values(shapes));
           })
      .def("with_outputs", &Model::with_outputs, Unlocked())
      .def("precision", &Model::precision)
      .def_static("read_calibration",
                  [](const std::filesystem::path& given) {
                    return Calibration::parse(given.native()).to_json();
                  })
      .def("header",
           [](const Model& model) {
             const ModelInfo& info = model.info();
             return nb::make_tuple(info.producer, info.name, info.domain, info.description,
                                   info.version);
           })
      .def("card",
           [](const Model& model) -> nb::object {
             const std::optional<Card>& card = model.info().card;
             if (!card) return nb::none();
             return nb::make_tuple(card->task, card->labels, card->folder,
                                   std::filesystem::path(card->source), card->revision);
           })
      .def_static("builds",
                  [](const nb::bytes& config) {
                    return import::is_known_checkpoint({config.c_str(), config.size()});
                  })
      .def("metadata", [](const Model& model) { return model.info().metadata; })
      .def("device", &Model::device)
      .def("threads", &Model::threads)
      .def("prepare", &Model::prepare, Unlocked())
      .def("run", [](const Model& model, const nb::dict& arrays) { return run(model, arrays); })
      .def("run_unless",
           [](const Model& model, const nb::dict& arrays, std::function<bool()> is_stopped) {
             const Interruption interruption(std::move(is_stopped));
             return run(model, arrays);
           })
      .def("run_profiled", run_profiled)
      .def("profile", profile)
      .def("submit",
           [](const Model& model, const nb::dict& arrays, std::function<void(Future)> on_done) {
             return model.submit(to_inputs(model, arrays), std::move(on_done));
           })
      .def("result", [](const Model& model, const Future& future) -> nb::object {
        try {
          return to_outputs(model, future.get());
        } catch (const CancelledError&) {
          return nb::none();
        }
      });
}

}  // namespace smalti::bindings
