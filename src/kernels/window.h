// The geometry of a sliding window over a batch of channels-last images.
#pragma once

#include <algorithm>

#include "base/arithmetic.h"

namespace smalti::kernels {

struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  /// The input position, perhaps in the padding, under a tap of an output.
  constexpr int64_t position(int64_t out, int64_t tap) const {
    return out * stride + tap * dilation - pad_before;
  }
  /// The taps of an output that lie within [low, high).
  constexpr Range taps_within(int64_t out, int64_t low, int64_t high) const {
    const int64_t first = position(out, 0);
    const auto taps_below = [&](int64_t bound) {
      const int64_t distance = std::max<int64_t>(bound - first, 0);
      return std::min(kernel, dilation == 1 ? distance : ceil_div(distance, dilation));
    };
    return {taps_below(low), taps_below(high)};
  }
  constexpr Range taps_inside(int64_t out) const { return taps_within(out, 0, input); }
  constexpr Range taps_with_padding(int64_t out) const {
    return taps_within(out, -pad_before, input + pad_after);
  }
  bool is_pointwise() const {
    return kernel == 1 && stride == 1 && pad_before == 0 && output == input;
  }
};

struct Window {
  WindowAxis y;
  WindowAxis x;

  int64_t taps() const { return y.kernel * x.kernel; }
  int64_t input_pixels() const { return y.input * x.input; }
  int64_t output_pixels() const { return y.output * x.output; }
  bool is_pointwise() const { return y.is_pointwise() && x.is_pointwise(); }
};

}  // namespace smalti::kernels
