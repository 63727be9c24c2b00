#include "bindings/data/predict.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/common/gil.h"
#include "bindings/data/capsules.h"
#include "cli/progress_bar.h"
#include "dataset/read/pipeline.h"
#include "dataset/text.h"
#include "predict/journal.h"
#include "predict/stages.h"
#include "smalti/predict.h"

namespace smalti::bindings {
namespace {

nb::dict run_predict(const Model& model, const Dataset& dataset,
                     const std::optional<Preprocess>& recipe, PredictOptions options,
                     const std::filesystem::path& path,
                     const std::vector<std::filesystem::path>& inputs, bool overwrite, bool resume,
                     bool update, bool show_progress,
                     const std::optional<std::function<void()>>& poll) {
  const PredictSummary summary = [&] {
    const WithoutGil unlocked;
    cli::ProgressBar bar(show_progress);
    options.on_progress = [&](const smalti::Progress& progress) {
      check_signals();
      if (poll) (*poll)();
      bar.update(progress);
    };
    return predict(model, dataset, recipe, {path, overwrite, resume, inputs, update}, options);
  }();
  nb::dict stages;
  for (const job::StageField& stage : job::kStages) {
    stages[nb::str(stage.name.data(), stage.name.size())] = summary.stages.*stage.seconds;
  }
  nb::dict result;
  result["rows"] = summary.rows;
  result["failed"] = summary.failed;
  result["resumed"] = summary.resumed;
  result["first_error"] =
      summary.failed > 0 ? nb::cast(dataset::to_utf8(summary.first_error)) : nb::none();
  result["threads"] = summary.threads;
  result["seconds"] = summary.seconds;
  result["rows_per_second"] = summary.rows_per_second();
  result["stages"] = stages;
  result["dropped"] = summary.dropped;
  result["bottleneck"] = std::string(summary.bottleneck());
  result["calibration"] =
      summary.calibration ? nb::cast(summary.calibration->to_json()) : nb::none();
  result["calibration_seconds"] = summary.calibration_seconds;
  return result;
}

/// The capsules of a record batch, or None at the end.
nb::object next_batch(PredictStream& stream, int64_t max_rows) {
  const std::optional<ArrowBatch> batch = [&] {
    const WithoutGil unlocked;
    return stream.next(max_rows);
  }();
  return batch ? to_capsules(*batch) : nb::none();
}

}  // namespace

void bind_predict(nb::module_& module) {
  nb::enum_<OnError>(module, "OnError")
      .value("record", OnError::kRecord)
      .value("fail", OnError::kFail);

  nb::class_<PredictOptions>(module, "PredictOptions")
      .def(nb::init())
      .def_rw("task", &PredictOptions::task)
      .def_rw("class_vectors", &PredictOptions::class_vectors)
      .def_rw("threshold", &PredictOptions::threshold)
      .def_rw("limit", &PredictOptions::limit)
      .def_rw("image", &PredictOptions::image)
      .def_rw("inputs", &PredictOptions::inputs)
      .def_rw("keep", &PredictOptions::keep)
      .def_rw("outputs", &PredictOptions::outputs)
      .def_rw("top_k", &PredictOptions::top_k)
      .def_rw("softmax", &PredictOptions::softmax)
      .def_rw("labels", &PredictOptions::labels)
      .def_rw("geometry", &PredictOptions::geometry)
      .def_rw("on_error", &PredictOptions::on_error)
      .def_rw("max_failed", &PredictOptions::max_failed)
      .def_rw("threads", &PredictOptions::threads)
      .def_rw("memory_budget", &PredictOptions::memory_budget);

  nb::class_<PredictStream>(module, "PredictStream")
      .def(
          "__init__",
          [](PredictStream* self, const Model& model, const Dataset& dataset,
             const std::optional<Preprocess>& recipe, PredictOptions options) {
            options.on_progress = [](const smalti::Progress& /*progress*/) { check_signals(); };
            new (self) PredictStream(model, dataset, recipe, options);
          },
          Unlocked())
      .def("no_rows", [](const PredictStream& self) { return to_capsules(self.no_rows()); })
      .def("next", &next_batch)
      .def(
          "close", [](PredictStream& self) { const PredictStream stopped = std::move(self); },
          Unlocked());

  nb::class_<Predictor>(module, "Predictor")
      .def(nb::init<const Model&, const std::optional<Preprocess>&, const PredictOptions&>(),
           Unlocked())
      .def("answer", [](const Predictor& self, const nb::bytes& image) {
        const std::span bytes(static_cast<const std::byte*>(image.data()), image.size());
        return to_capsules([&] {
          const WithoutGil unlocked;
          return self(bytes);
        }());
      });

  using Path = std::filesystem::path;
  nb::class_<OutputPath>(module, "OutputFolder")
      .def("__init__",
           [](OutputPath* self, const Path& path, bool overwrite, std::function<bool(Path)> wrote) {
             new (self) OutputPath(path, {.overwrite = overwrite, .wrote = std::move(wrote)});
           })
      .def("path", &OutputPath::path)
      .def("staging_folder", &OutputPath::staging_folder)
      .def("publish", &OutputPath::publish);

  module.def("check_not_input", &check_not_input);
  module.def("check_failed_share", &dataset::check_failed_share);
  module.def("predict", &run_predict);
  module.def("default_memory_budget",
             [](int threads) { return dataset::memory_budget_for({}, threads); });
  module.def(
      "calibrate",
      [](const Model& model, const Dataset& dataset, const std::optional<Preprocess>& recipe,
         PredictOptions options) {
        options.on_progress = [](const smalti::Progress& /*progress*/) { check_signals(); };
        return calibrate(model, dataset, recipe, options).to_json();
      },
      Unlocked());
  module.def("identify", &job::identify, Unlocked());
  module.def("read_labels", &read_labels);
  module.def("embed_classes", &embed_classes, Unlocked());
  module.def("recipe_for", [](const Model& model, const nb::bytes& recipe) {
    return recipe_for(model, {recipe.c_str(), recipe.size()}).to_json();
  });
}

}  // namespace smalti::bindings
