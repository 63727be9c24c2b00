// Convolution with one filter for each channel, on channels-last images. Vectors run across
// channels, and are a narrower target's if those are few.
#pragma once

#include "kernels/activation.h"
#include "kernels/window.h"

namespace smalti::kernels {

/// The lanes of the narrowest target in this build.
int64_t least_depthwise_channels();

int64_t depthwise_packed_size(int64_t channels, int64_t taps);

/// From filters laid out as [channel][tap], which need not be aligned. If there is a `scale`, it
/// multiplies each channel. Channels from a multiple of lanes() on start at that times `taps`.
void pack_depthwise(const void* filters, const float* scale, int64_t channels, int64_t taps,
                    float* packed);

struct Depthwise {
  const Window& window;
  int64_t channels = 0;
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
