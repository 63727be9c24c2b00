// A model over a dataset, as a stream of record batches. Writing them is the caller's business.
#pragma once

#include <arrow/type_fwd.h>

#include <memory>
#include <optional>

#include "predict/inference.h"
#include "predict/result_columns.h"
#include "predict/row_keys.h"
#include "smalti/error.h"
#include "smalti/predict.h"

namespace smalti::job {

/// In an output's metadata, as JSON: what opens its dataset, and which of that its rows are.
constexpr const char* kDatasetKey = "smalti.dataset";

/// Also as JSON: the model's values that were taken, and the classes of each kept column with such.
constexpr const char* kOutputsKey = "smalti.outputs";
constexpr const char* kClassesKey = "smalti.classes";
/// The model's file or folder.
constexpr const char* kModelPathKey = "smalti.model_path";
/// In the footer alone, as JSON: the job's counts and seconds.
constexpr const char* kSummaryKey = "smalti.summary.v1";

/// What OnError::kFail throws.
class RowError : public InvalidInputError {
 public:
  using InvalidInputError::InvalidInputError;
};

class Job {
 public:
  /// Checks all that can be checked, and starts nothing.
  Job(const Model& model, const Dataset& dataset, const std::optional<Preprocess>& recipe,
      PredictOptions options, threads::Trace* trace = nullptr);

  /// Checks a lower precision on the dataset, if the model has one and no calibration yet.
  /// What an `earlier` job found of the same model, as JSON, stands in for the check.
  void calibrate(const std::string& earlier = "");
  const std::optional<Calibration>& calibration() const { return inference_.model().calibration(); }

  // As the job has them, with the card's defaults and the limit.
  const PredictOptions& options() const { return options_; }
  const std::optional<Preprocess>& recipe() const { return recipe_; }
  const Dataset& dataset() const { return dataset_; }

  /// The kept columns, and then the results.
  const std::shared_ptr<arrow::Schema>& schema() const { return schema_; }
  void add_metadata(const std::string& key, const std::string& value);
  const std::shared_ptr<arrow::Schema>& result_schema() const { return results_.schema(); }
  /// What `compute` and `restore` have: the rows' keys, and then the results.
  const std::shared_ptr<arrow::Schema>& keyed_schema() const { return keyed_schema_; }
  const Feeds& feeds() const { return inference_.feeds(); }

  /// These come before `compute`. The first has it skip all rows but those, which ascend, so the
  /// others must be restored in their turn. The second lets it wait for more rows to hand over.
  void compute_only(std::vector<int64_t> rows);
  void gather_for(double seconds) { gather_seconds_ = seconds; }
  /// For reading the job's rows in another way.
  dataset::PipelineOptions pipeline_options() const;

  /// Takes an earlier run's results for the next rows.
  void restore(std::shared_ptr<arrow::RecordBatch> results);
  /// Whether one of those failed for want of a file that is now there.
  bool has_mended_row(const arrow::RecordBatch& results) const;
  void report_progress() const;
  /// Computes the results of the next 1 to `max_rows` rows. Returns null at the end.
  std::shared_ptr<arrow::RecordBatch> compute(int64_t max_rows);
  /// The next rows of the results last computed or restored, with the kept columns before them.
  /// Returns null once they are used up.
  std::shared_ptr<arrow::RecordBatch> joined(int64_t max_rows);

  /// The results for an image that is no part of the dataset. It changes nothing of the job.
  std::shared_ptr<arrow::RecordBatch> answer(std::span<const std::byte> encoded) const;

  /// Whether this is a copy that fork made of a job under way.
  bool is_inherited() const { return pipeline_ && pipeline_->is_inherited(); }

  StageClock& clock() { return clock_; }
  PredictSummary summary() const;

 private:
  void accept(std::shared_ptr<arrow::RecordBatch> results);

  const double start_;
  const PredictOptions options_;
  const std::optional<Preprocess> recipe_;
  const Dataset dataset_;

  Inference inference_;
  ResultColumns results_;
  StageClock clock_;
  std::shared_ptr<arrow::Schema> schema_;
  std::shared_ptr<arrow::Schema> keyed_schema_ = with_keys(*results_.schema());
  std::optional<dataset::Order> wanted_;
  double gather_seconds_ = 0;
  std::unique_ptr<dataset::ColumnCursor> kept_;
  std::shared_ptr<arrow::RecordBatch> unjoined_;
  Progress progress_;
  std::string first_error_;
  double calibration_seconds_ = 0;
  std::optional<dataset::Pipeline> pipeline_;
};

/// smalti::predict, which can also record what each thread did.
PredictSummary predict_to_file(const Model& model, const Dataset& dataset,
                               const std::optional<Preprocess>& recipe, const PredictOutput& output,
                               const PredictOptions& options, threads::Trace* trace);

}  // namespace smalti::job
