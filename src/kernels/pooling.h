#pragma once

#include "kernels/activation.h"
#include "kernels/window.h"

namespace smalti::kernels {

enum class Pooling : uint8_t {
  kMax,
  kAverage,
  /// Divides by the taps inside the declared padding too, though not by any that overhang it.
  kAverageWithPadding,
};

/// Computes output `rows`, counted through a batch of channels-last images. Only maxima may be of
/// levels or of bfloat16.
void pool(Pooling kind, const Window& window, int64_t channels, StoredRows<const float> input,
          StoredRows<float> output, Range rows);

}  // namespace smalti::kernels
