// A borrowed rectangle of 8-bit pixels, and the plain conversions between kinds of them.
#pragma once

#include <cstdint>

#include "base/arithmetic.h"
#include "smalti/image.h"

namespace smalti::image {

struct Region {
  Range x;
  Range y;

  static Region all_of(Size size) { return {{0, size.width}, {0, size.height}}; }
  Size size() const { return {x.size(), y.size()}; }
  Region moved(int64_t right, int64_t down) const {
    return {{x.begin + right, x.end + right}, {y.begin + down, y.end + down}};
  }
};

/// The channels are grey, grey and alpha, RGB or RGBA. Only `laid_on` heeds alpha.
struct Pixels {
  const uint8_t* data = nullptr;
  Size size;
  int channels = 0;
  /// Bytes to the pixel below, and to the next on the right. A turned view may have any steps.
  int64_t y_step = size.width * channels;
  int64_t x_step = channels;

  const uint8_t* at(int64_t x, int64_t y) const { return data + y * y_step + x * x_step; }
  Pixels crop(const Region& region) const {
    return {at(region.x.begin, region.y.begin), region.size(), channels, y_step, x_step};
  }
  bool has_colour() const { return channels >= 3; }
  bool has_alpha() const { return channels % 2 == 0; }
};

/// Throws unless the tensor is uint8[height, width] or uint8[height, width, 1 to 4], and not empty.
/// It may be allowed uint16, each byte of which then counts as a channel.
Pixels pixels_of(const Tensor& tensor, bool allows_wide = false);

/// Writes dense RGB.
void copy_as_rgb(const Pixels& pixels, uint8_t* out);

/// Writes the channels as they are, densely.
void copy_dense(const Pixels& pixels, uint8_t* out);

/// Writes dense grey from pixels that have colour, as Pillow's convert("L") does.
void copy_as_grey(const Pixels& pixels, uint8_t* out);

}  // namespace smalti::image
