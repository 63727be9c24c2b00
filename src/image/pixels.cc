#include "image/pixels.h"

#include <algorithm>
#include <cstdlib>

#include "base/fail.h"
#include "image/grey.h"

namespace smalti::image {

Pixels pixels_of(const Tensor& tensor, bool allows_wide) {
  const bool is_wide = allows_wide && tensor.dtype() == DType::kUint16;
  const Shape& shape = tensor.shape();
  const bool is_image = shape.size() == 2 || (shape.size() == 3 && shape[2] <= 4);
  if ((tensor.dtype() != DType::kUint8 && !is_wide) || !is_image || tensor.size() == 0) {
    fail("expected pixels as uint8[height,width] or uint8[height,width,1 to 4], but got {}",
         describe(tensor.dtype(), shape));
  }
  const int channels = shape.size() == 3 ? static_cast<int>(shape[2]) : 1;
  return {static_cast<const uint8_t*>(tensor.data()),
          {shape[1], shape[0]},
          is_wide ? 2 * channels : channels};
}

void copy_dense(const Pixels& pixels, uint8_t* out) {
  // A run is as much as lies together: a row, or else a pixel.
  const int64_t run = pixels.x_step == pixels.channels ? pixels.size.width : 1;
  for (int64_t y = 0; y < pixels.size.height; ++y) {
    for (int64_t x = 0; x < pixels.size.width; x += run) {
      out = std::copy_n(pixels.at(x, y), run * pixels.channels, out);
    }
  }
}

void copy_as_rgb(const Pixels& pixels, uint8_t* out) {
  const auto [width, height] = pixels.size;
  if (pixels.channels == 3 && pixels.x_step == 3) return copy_dense(pixels, out);
  // A transposed view reads a cache line for each pixel, so use those lines up in narrow bands.
  const int64_t x_step = pixels.x_step;
  const int64_t band = std::abs(x_step) > pixels.channels ? 64 : width;
  const int channel_step = pixels.has_colour() ? 1 : 0;
  for (int64_t left = 0; left < width; left += band) {
    const int64_t count = std::min(band, width - left);
    for (int64_t y = 0; y < height; ++y) {
      const uint8_t* from = pixels.at(left, y);
      uint8_t* to = out + (y * width + left) * 3;
      for (int64_t x = 0; x < count; ++x) {
        to[3 * x] = from[x * x_step];
        to[3 * x + 1] = from[x * x_step + channel_step];
        to[3 * x + 2] = from[x * x_step + 2 * channel_step];
      }
    }
  }
}

void copy_as_grey(const Pixels& pixels, uint8_t* out) {
  const auto [width, height] = pixels.size;
  const int64_t x_step = pixels.x_step;
  for (int64_t y = 0; y < height; ++y) {
    const uint8_t* row = pixels.at(0, y);
    for (int64_t x = 0; x < width; ++x) *out++ = grey_of(row + x * x_step);
  }
}

}  // namespace smalti::image
