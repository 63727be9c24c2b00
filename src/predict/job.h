// A model over a dataset, as a stream of record batches. Writing them is the caller's business.
#pragma once

#include <arrow/type_fwd.h>

#include <memory>
#include <optional>

#include "predict/inference.h"
#include "predict/result_columns.h"
#include "smalti/error.h"
#include "smalti/predict.h"

namespace smalti::job {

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

  /// Checks int8 on the dataset, if the model is of that precision and has no calibration yet.
  void calibrate();
  const std::optional<Calibration>& calibration() const { return inference_.model().calibration(); }

  // As the job has them, with the card's defaults and the limit.
  const PredictOptions& options() const { return options_; }
  const std::optional<Preprocess>& recipe() const { return recipe_; }
  const Dataset& dataset() const { return dataset_; }

  /// The kept columns, and then the results.
  const std::shared_ptr<arrow::Schema>& schema() const { return schema_; }
  void add_metadata(const std::string& key, const std::string& value);
  const std::shared_ptr<arrow::Schema>& result_schema() const { return results_.schema(); }
  const Feeds& feeds() const { return inference_.feeds(); }

  /// Takes an earlier run's results for the next rows. All of them come before any new work.
  /// It declines them, and returns false, if a row failed for want of a file that is now there.
  bool restore(std::shared_ptr<arrow::RecordBatch> results);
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
  bool has_mended_row(const arrow::RecordBatch& results) const;
  void report_progress() const;

  const double start_;
  const PredictOptions options_;
  const std::optional<Preprocess> recipe_;
  const Dataset dataset_;

  Inference inference_;
  ResultColumns results_;
  StageClock clock_;
  std::shared_ptr<arrow::Schema> schema_;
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
