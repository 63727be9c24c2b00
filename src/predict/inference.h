// The work of the predict job: rows through a model.
#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "dataset/read/pipeline.h"
#include "predict/feeds.h"
#include "predict/output_shapes.h"
#include "predict/stages.h"
#include "predict/tasks/task.h"

namespace smalti::job {

using dataset::Row;

class Inference final : public dataset::RowProcessor {
 public:
  /// Throws if the arguments do not fit together. The options have their defaults, and the source
  /// must outlive it.
  Inference(const Model& model, const dataset::Source& source,
            const std::optional<Preprocess>& recipe, const PredictOptions& options);

  const Model& model() const { return model_; }
  const Feeds& feeds() const { return feeds_; }
  /// Checks the model's precision on the source's rows, and goes on in what it finds.
  void calibrate(const std::function<void()>& poll);

  void use(Calibration found) { model_ = model_.with_calibration(std::move(found)); }
  /// For a run over so many rows.
  void share_threads(int64_t rows);
  /// Packs the weights on all threads, where the first worker would do it while the others wait.
  void plan(StageClock& clock) const;

  /// The chosen outputs, or the task's columns. With the option `geometry`, a row has one
  /// more tensor after these: Geometry's six fields, as float64.
  const std::vector<RowValue>& values() const { return values_; }

  int threads() const { return threads_; }
  int64_t memory_budget() const { return memory_budget_; }
  /// How many tasks should run at once. With few tasks, each gets several threads instead.
  int workers() const { return threads_ / threads_per_run_; }

  int64_t batch() const override { return repeats_rows_ ? 1 : batch_; }
  int64_t working_bytes(std::span<const dataset::Blob> blobs) const override;
  std::vector<Row> process(std::span<const dataset::Blob> blobs, Range positions,
                           StageClock& clock) const override;

 private:
  void choose_batch(int64_t rows);
  void add_outputs();
  void add_task(const std::optional<Preprocess>& recipe, const PredictOptions& options);

  /// The loan of a device's batch to one task. It is null on the CPU.
  std::shared_ptr<image::DeviceBatch> borrow_device_batch() const;
  std::vector<Tensor> run(std::span<const Tensor> inputs) const;
  /// One row's part of an output.
  Tensor part_of(const Tensor& tensor, size_t output, int64_t row) const;

  Model model_;
  std::optional<Gpu> gpu_;
  Feeds feeds_;
  int threads_;
  int64_t memory_budget_;
  int threads_per_run_ = 1;
  bool geometry_;

  /// The rows that the model gets at once.
  int64_t batch_ = 1;
  /// If it must get several but may mix them, each row fills a batch by itself.
  bool repeats_rows_ = false;
  /// Of one run.
  int64_t output_bytes_ = 0;
  /// Whether the heap may keep a batch's results for each of the pool's threads.
  bool recycles_ = true;
  /// It has no `finish` for raw outputs.
  Task task_;
  std::vector<OutputShape> outputs_;
  std::vector<RowValue> values_;

  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<image::DeviceBatch>> idle_batches_;
};

}  // namespace smalti::job
