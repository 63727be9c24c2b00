// The work of the predict job: rows through a model.
#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "dataset/read/pipeline.h"
#include "predict/feeds.h"
#include "predict/stages.h"
#include "smalti/predict.h"

namespace smalti::job {

using dataset::Row;

/// One of the tensors that each good row has.
struct RowValue {
  std::string name;
  DType dtype;
  /// -1 stands for a size that may differ among rows. Absent if the rank is unknown.
  std::optional<Shape> shape;
};

class Inference final : public dataset::Work {
 public:
  /// Throws if the arguments do not fit together. The source must outlive it.
  Inference(const Model& model, const dataset::Source& source, std::optional<Preprocess> recipe,
            const PredictOptions& options);

  const Feeds& feeds() const { return feeds_; }

  /// The chosen outputs, or the top indices and scores. With the option `geometry`, a row has one
  /// more tensor after these: Geometry's six fields, as float64.
  const std::vector<RowValue>& values() const { return values_; }

  int threads() const { return threads_; }
  /// How many parcels should run at once. With few parcels, each gets several threads instead.
  int lanes() const { return threads_ / threads_per_run_; }

  int64_t batch() const override { return batch_; }
  int64_t working_bytes(std::span<const dataset::Cell> cells) const override;
  std::vector<Row> process(std::span<const dataset::Cell> cells, Range positions,
                           StageClock& clock) const override;

 private:
  struct Output {
    size_t index;
    bool has_batch_axis;
  };

  void choose_batch(int64_t rows);
  void add_outputs();
  void add_output(size_t index, const ValueInfo& declared);
  void reduce_to_top_k(const PredictOptions& options);
  const Tensor& probe(size_t output);

  /// The loan of a device's batch to one parcel. It is null on the CPU.
  std::shared_ptr<image::DeviceBatch> borrow_device_batch() const;
  std::vector<Tensor> run(std::span<const Tensor> inputs) const;
  /// One row's part of an output.
  Tensor part_of(const Tensor& tensor, const Output& output, int64_t row) const;

  Model model_;
  std::optional<Gpu> gpu_;
  Feeds feeds_;
  int threads_;
  int threads_per_run_ = 1;
  bool softmax_;
  bool geometry_;

  int64_t batch_ = 1;
  int64_t classes_ = 0;
  int64_t top_k_ = 0;
  std::vector<Output> outputs_;
  std::vector<RowValue> values_;
  /// The outputs for an example, if what the model declares has left a question open.
  std::vector<Tensor> probed_;

  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<image::DeviceBatch>> idle_batches_;
};

}  // namespace smalti::job
