#include "image/conversion.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace smalti::image {

Palette black_palette() {
  Palette palette;
  palette.fill({0, 0, 0, 255});
  return palette;
}

Pixels looked_up(const Pixels& indices, const Palette& palette, Workspace& workspace) {
  const auto [width, height] = indices.size;
  uint8_t* out = workspace.buffer(Workspace::kConverted, width * height * 4);
  for (int64_t y = 0; y < height; ++y) {
    const uint8_t* row = indices.at(0, y);
    for (int64_t x = 0; x < width; ++x) std::memcpy(out + (y * width + x) * 4, &palette[row[x]], 4);
  }
  return {out, indices.size, 4};
}

void unpack_bits(const uint8_t* packed, int bits, int64_t count, uint8_t* out) {
  for (int64_t bit = 0; bit < count * bits; bit += bits)
    *out++ = packed[bit / 8] >> (8 - bits - bit % 8) & ((1 << bits) - 1);
}

void inks_to_rgb(uint8_t* pixel, int64_t count) {
  for (; count > 0; --count, pixel += 4) {
    const int white = pixel[3];
    for (int c = 0; c < 3; ++c) pixel[c] = white - ((255 - pixel[c]) * white + 127) / 255;
  }
}

Pixels clipped(const Pixels& wide, DType dtype, Workspace& workspace) {
  const auto [width, height] = wide.size;
  uint8_t* out = workspace.buffer(Workspace::kConverted, width * height);
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      int32_t word = 0;
      std::memcpy(&word, wide.at(x, y), sizeof word);
      const float value =
          dtype == DType::kFloat32 ? std::bit_cast<float>(word) : static_cast<float>(word);
      out[y * width + x] = value > 0 ? static_cast<uint8_t>(std::min(value, 255.0F)) : 0;
    }
  }
  return {out, wide.size, 1};
}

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
