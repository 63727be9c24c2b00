// Depthwise convolution from levels to levels, with VNNI. Each lane holds one channel of four of
// the image's rows, so one instruction does a column of the kernel. In groups of four or eight
// channels, a lane holds four channels of one pixel instead. Few channels would leave most of a
// vector empty, so it then takes several pixels of a line.
#pragma once

#include "kernels/activation.h"
#include "kernels/window.h"

namespace smalti::kernels {

class LevelDepthwise {
 public:
  static bool can_run(WeightKind weights, int64_t group_width);

  LevelDepthwise(const Window& window, int64_t channels, int64_t group_width, Grid input)
      : window_(window), channels_(channels), group_width_(group_width), input_(input) {}

  int64_t packed_size() const;
  /// From whole numbers in ONNX's layout, and each filter's step.
  void pack(const float* filters, const float* scale, float* packed) const;

  size_t scratch_bytes() const;
  /// Computes output `rows`, counted through the batch. The epilogue has no residual.
  void run(StoredRows<const float> input, const float* packed, const Epilogue& epilogue,
           StoredRows<float> output, Range rows, void* scratch) const;

 private:
  /// Of a block's packed numbers: its steps, its weights' sums, and its weights.
  int64_t packed_rows() const;
  int64_t blocks() const;
  /// The last block overlaps the one before it.
  Range channels_of(int64_t block) const;
  /// How many vectors of results one line can give.
  int64_t most_waiting() const;
  /// Whether dense lines are better read as they lie, several pixels to a vector.
  bool is_thin() const;

  Window window_;
  int64_t channels_;
  int64_t group_width_;
  Grid input_;
};

}  // namespace smalti::kernels
