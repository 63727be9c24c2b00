// Convolution with one filter for each channel, on channels-last images. Vectors run across
// channels, and are a narrower target's if those are few.
//
// A filter may also read a small group of channels, as in ResNeXt. The sums then take turns in
// each lane of their group, so no lane is idle and the input is never shuffled.
#pragma once

#include "kernels/activation.h"
#include "kernels/window.h"

namespace smalti::kernels {

/// Whether the channels fill some target's vector, and that holds several whole groups.
bool suits_depthwise(int64_t channels, int64_t group_width);

/// For filters of `depth` weights.
int64_t depthwise_packed_size(int64_t channels, int64_t depth);

/// From ONNX's layout, which need not be aligned. If there is a `scale`, it multiplies each filter.
/// Channels from a multiple of lanes() on start at that times the filters' depth.
void pack_depthwise(const void* filters, const float* scale, int64_t channels, int64_t group_width,
                    int64_t taps, float* packed);

struct Depthwise {
  const Window& window;
  int64_t channels = 0;
  int64_t group_width = 1;
  Rows<const float> input;
  /// If not 0, `input` holds only these many image rows, with row r of the batch at r % ring_rows.
  int64_t ring_rows = 0;
  const float* packed = nullptr;
  Epilogue epilogue;
  Rows<float> output;
};

/// Computes output `rows`, counted through the batch. The output and residual start at the first.
void depthwise(const Depthwise& convolution, Range rows);

}  // namespace smalti::kernels
