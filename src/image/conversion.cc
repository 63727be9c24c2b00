#include "image/conversion.h"

#include <algorithm>
#include <cstring>

namespace smalti::image {

Pixels narrowed(const Pixels& wide, int bits, Workspace& workspace) {
  const auto [width, height] = wide.size;
  const int channels = wide.channels / 2;
  const int alpha = channels % 2 == 0 ? channels - 1 : -1;
  uint8_t* out = workspace.buffer(Workspace::kConverted, width * height * channels);
  const Pixels result{out, wide.size, channels};
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      for (int channel = 0; channel < channels; ++channel) {
        uint16_t value = 0;
        std::memcpy(&value, wide.at(x, y) + 2 * channel, sizeof value);
        *out++ = std::min(value >> (channel == alpha ? 8 : bits - 8), 255);
      }
    }
  }
  return result;
}

Pixels laid_on(const Pixels& pixels, std::array<uint8_t, 3> background, Workspace& workspace) {
  if (!pixels.has_alpha()) return pixels;
  const auto [width, height] = pixels.size;
  uint8_t* out = workspace.buffer(Workspace::kOpaque, width * height * 3);
  const Pixels result{out, pixels.size, 3};
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      const uint8_t* pixel = pixels.at(x, y);
      const int alpha = pixel[pixels.channels - 1];
      for (int channel = 0; channel < 3; ++channel) {
        const int own = pixel[pixels.has_colour() ? channel : 0];
        *out++ = (own * alpha + background[channel] * (255 - alpha) + 127) / 255;
      }
    }
  }
  return result;
}

}  // namespace smalti::image
