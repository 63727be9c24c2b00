// One pixel of a resized image, with the CPU's bits: the same taps, order and roundings.
//
// Each output redoes the first pass for the few rows that it mixes. That multiplies the work by the
// filter's width, and saves a launch and an image in between.
#pragma once

#include <cstdint>

#include "base/host_device.h"
#include "image/grey.h"
#include "image/resize/taps.h"

namespace smalti::cuda {

/// In a table of 32-bit words, an axis is one of these for each output.
struct TapWindow {
  int32_t first;
  int32_t count;
  /// Where in the table its weights are.
  int32_t weights;
};

struct Resize {
  /// The first pixel that the taps count from.
  const uint8_t* source;
  int64_t row_bytes;
  int32_t channels;
  /// Where in the table the axes are.
  int32_t x;
  int32_t y;
  bool y_first;
  /// Whether colours become grey before they are mixed.
  bool greys;
};

struct Rgb {
  uint8_t channels[3];
};

/// Mixes what `read` gives for each position under an output.
template <class Read>
SMALTI_HOST_DEVICE Rgb mixed(const int32_t* table, int32_t axis, int32_t output, Read read) {
  const TapWindow window = reinterpret_cast<const TapWindow*>(table + axis)[output];
  constexpr int32_t kHalf = 1 << (image::kWeightBits - 1);
  int32_t sums[3] = {kHalf, kHalf, kHalf};
  for (int32_t tap = 0; tap < window.count; ++tap) {
    const Rgb pixel = read(window.first + tap);
    for (int c = 0; c < 3; ++c) sums[c] += pixel.channels[c] * table[window.weights + tap];
  }
  Rgb result = {};
  for (int c = 0; c < 3; ++c) {
    const int32_t level = sums[c] >> image::kWeightBits;
    result.channels[c] = static_cast<uint8_t>(level < 0 ? 0 : level > 255 ? 255 : level);
  }
  return result;
}

SMALTI_HOST_DEVICE Rgb source_pixel(const Resize& resize, int32_t x, int32_t y) {
  const uint8_t* at = resize.source + y * resize.row_bytes + int64_t{x} * resize.channels;
  if (resize.channels >= 3 && !resize.greys) return {{at[0], at[1], at[2]}};
  const uint8_t grey = resize.channels >= 3 ? image::grey_of(at) : at[0];
  return {{grey, grey, grey}};
}

/// x and y run along the stored axes.
SMALTI_HOST_DEVICE Rgb resized_pixel(const Resize& resize, const int32_t* table, int32_t x,
                                     int32_t y) {
  const bool y_first = resize.y_first;
  return mixed(table, y_first ? resize.x : resize.y, y_first ? x : y, [&](int32_t line) {
    return mixed(table, y_first ? resize.y : resize.x, y_first ? y : x, [&](int32_t along) {
      return source_pixel(resize, y_first ? line : along, y_first ? along : line);
    });
  });
}

}  // namespace smalti::cuda
