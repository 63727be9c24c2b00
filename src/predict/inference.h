// The work of the predict job: images through a recipe and a model.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dataset/pipeline.h"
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
  /// Throws if the model, the recipe and the options do not fit together.
  Inference(Model model, Preprocess recipe, const PredictOptions& options, int64_t rows);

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

  void fit_input();
  void choose_batch(int64_t rows);
  void add_output(size_t index);
  void reduce_to_top_k(const PredictOptions& options);
  const Tensor& probe(size_t output);

  Tensor new_input() const;
  std::vector<Tensor> run(const Tensor& input) const;
  /// One row's part of an output.
  Tensor part_of(const Tensor& tensor, const Output& output, int64_t row) const;

  Model model_;
  Preprocess recipe_;
  int threads_;
  int threads_per_run_ = 1;
  bool softmax_;
  bool geometry_;
  int64_t sample_bytes_;
  /// Absent if the model takes one image with no batch axis.
  std::optional<Dimension> batch_axis_;
  int64_t batch_ = 1;
  int64_t classes_ = 0;
  int64_t top_k_ = 0;
  std::vector<Output> outputs_;
  std::vector<RowValue> values_;
  /// The outputs for a blank image, if what the model declares has left a question open.
  std::vector<Tensor> probed_;
};

}  // namespace smalti::job
