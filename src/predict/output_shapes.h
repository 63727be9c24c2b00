// What one row's part of each output is like. A model's file often declares the shapes of the day
// that it was exported, so they come from inference on the job's own inputs, and else from runs.
#pragma once

#include "predict/feeds.h"

namespace smalti::job {

struct OutputShape {
  bool has_batch_axis = false;
  /// Of one row, with -1 for a size that may differ among rows. Absent if the rank may.
  std::optional<Shape> row;
  /// Of some row, if any is known.
  std::optional<Shape> example;
};

/// For runs on `batch` rows.
std::vector<OutputShape> output_shapes(const Model& model, const Feeds& feeds, int64_t batch);

std::vector<Shape> shapes_of(const std::vector<Tensor>& tensors);

}  // namespace smalti::job
