// Depthwise convolution from levels to levels, with VNNI. Each lane holds one channel of four of
// the image's rows, so one instruction does a column of the kernel.
#pragma once

#include "kernels/activation.h"
#include "kernels/window.h"

namespace smalti::kernels {

class LevelDepthwise {
 public:
  static bool can_run(WeightKind weights);

  LevelDepthwise(const Window& window, int64_t channels, Grid input)
      : window_(window), channels_(channels), input_(input) {}

  int64_t packed_size() const;
  /// From whole numbers laid out as [channel][tap], and each channel's step.
  void pack(const float* filters, const float* scale, float* packed) const;

  size_t scratch_bytes() const;
  /// Computes output `rows`, counted through the batch. The epilogue may clip, and has no residual.
  void run(StoredRows<const float> input, const float* packed, const Epilogue& epilogue,
           StoredRows<float> output, Range rows, void* scratch) const;

 private:
  Window window_;
  int64_t channels_;
  Grid input_;
};

}  // namespace smalti::kernels
