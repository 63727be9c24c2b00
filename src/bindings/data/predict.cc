#include "bindings/data/predict.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "cli/progress_bar.h"
#include "dataset/text.h"
#include "predict/stages.h"
#include "smalti/predict.h"

namespace smalti::bindings {
namespace {

namespace nb = nanobind;
using Unlocked = nb::call_guard<nb::gil_scoped_release>;

/// Runs Python's signal handlers, so that Ctrl-C raises KeyboardInterrupt through the job.
void check_signals(const Progress& /*progress*/) {
  const nb::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

nb::dict run_predict(const Model& model, const Dataset& dataset, const Preprocess& recipe,
                     PredictOptions options, const std::filesystem::path& path, bool overwrite,
                     bool resume, bool show_progress) {
  const PredictSummary summary = [&] {
    const nb::gil_scoped_release unlocked;
    cli::ProgressBar bar(show_progress);
    options.on_progress = [&](const Progress& progress) {
      check_signals(progress);
      bar.update(progress);
    };
    return predict(model, dataset, recipe, {path, overwrite, resume}, options);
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
  return result;
}

nb::dict columns_of(const Dataset& dataset) {
  nb::dict columns;
  for (const ColumnInfo& column : dataset.columns()) {
    columns[nb::cast(dataset::to_utf8(column.name))] = dataset::to_utf8(column.type);
  }
  return columns;
}

/// A capsule as Arrow's PyCapsule interface wants it, which keeps `exported` alive.
nb::object arrow_capsule(std::shared_ptr<void> exported, const char* name) {
  nb::object capsule = nb::steal(PyCapsule_New(exported.get(), name, [](PyObject* self) {
    delete static_cast<std::shared_ptr<void>*>(PyCapsule_GetContext(self));
  }));
  if (!capsule.is_valid()) throw nb::python_error();
  PyCapsule_SetContext(capsule.ptr(), new std::shared_ptr<void>(std::move(exported)));
  return capsule;
}

/// The capsules of a record batch, or None at the end.
nb::object next_batch(PredictStream& stream, int64_t max_rows) {
  const std::optional<ArrowBatch> batch = [&] {
    const nb::gil_scoped_release unlocked;
    return stream.next(max_rows);
  }();
  if (!batch) return nb::none();
  return nb::make_tuple(arrow_capsule(batch->schema, "arrow_schema"),
                        arrow_capsule(batch->array, "arrow_array"));
}

}  // namespace

void bind_predict(nb::module_& module) {
  nb::class_<Dataset>(module, "Dataset")
      .def(
          "__init__",
          [](Dataset* self, const std::vector<std::filesystem::path>& locations,
             const std::string& split) {
            new (self) Dataset(Dataset::open_all(locations, {split}));
          },
          Unlocked())
      .def("__len__", &Dataset::size)
      .def_prop_ro("columns", &columns_of, "Each column's name, and its type as Arrow writes it.");

  nb::enum_<OnError>(module, "OnError")
      .value("record", OnError::kRecord)
      .value("fail", OnError::kFail);

  nb::class_<PredictOptions>(module, "PredictOptions")
      .def(nb::init())
      .def_rw("image", &PredictOptions::image)
      .def_rw("keep", &PredictOptions::keep)
      .def_rw("outputs", &PredictOptions::outputs)
      .def_rw("top_k", &PredictOptions::top_k)
      .def_rw("softmax", &PredictOptions::softmax)
      .def_rw("labels", &PredictOptions::labels)
      .def_rw("geometry", &PredictOptions::geometry)
      .def_rw("on_error", &PredictOptions::on_error)
      .def_rw("threads", &PredictOptions::threads)
      .def_rw("memory_budget", &PredictOptions::memory_budget);

  nb::class_<PredictStream>(module, "PredictStream")
      .def(
          "__init__",
          [](PredictStream* self, const Model& model, const Dataset& dataset,
             const Preprocess& recipe, PredictOptions options) {
            options.on_progress = check_signals;
            new (self) PredictStream(model, dataset, recipe, options);
          },
          Unlocked())
      .def("next", &next_batch)
      .def(
          "close", [](PredictStream& self) { const PredictStream stopped = std::move(self); },
          Unlocked());

  module.def("predict", &run_predict);
  module.def("read_labels", &read_labels);
}

}  // namespace smalti::bindings
