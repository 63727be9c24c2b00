#include "image/recipe/tensor_writer.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "threads/float_mode.h"

namespace smalti::image {
namespace {

/// Rounds to the nearest, and ties to even.
uint32_t float16_bits(float value) {
  constexpr uint32_t kInfinity = 0x7C00;
  constexpr int kFractionBits = 10;
  constexpr int kLeastExponent = -14;
  const uint32_t sign = std::signbit(value) ? 0x8000 : 0;
  const float magnitude = std::abs(value);
  if (!(magnitude < 65520)) return sign | kInfinity;
  const int exponent =
      magnitude == 0 ? kLeastExponent : std::max(std::ilogb(value), kLeastExponent);
  // The significand's leading one, if it has one, carries into the exponent.
  const auto significand = std::lrint(std::ldexp(magnitude, kFractionBits - exponent));
  return sign | (((exponent - kLeastExponent) << kFractionBits) + significand);
}

uint32_t element_bits(const Recipe& recipe, int channel, int pixel) {
  if (recipe.dtype == DType::kUint8) return pixel;
  const auto scaled = static_cast<float>(pixel * recipe.scale);
  const float value = (scaled - static_cast<float>(for_channel(recipe.mean, channel))) /
                      static_cast<float>(for_channel(recipe.std, channel));
  return recipe.dtype == DType::kFloat16 ? float16_bits(value) : std::bit_cast<uint32_t>(value);
}

template <class Bits>
void look_up(const uint32_t* table, const uint8_t* from, int64_t from_step, Bits* to,
             int64_t to_step, int64_t count) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) to[i * to_step] = table[from[i * from_step]];
}

template <class Bits>
void write_as(const TensorFormat& format, const Pixels& pixels, const Region& covered, Bits* out) {
  const int64_t step = format.pixel_step;
  for (int64_t y = 0; y < format.height; ++y) {
    const Range shown = y >= covered.y.begin && y < covered.y.end ? covered.x : Range{};
    Bits* row = out + y * format.width * step;
    for (int c = 0; c < format.channel_count; ++c) {
      const TensorFormat::Channel& channel = format.channels[c];
      Bits* to = row + c * format.channel_step;
      for (const Range margin : {Range{0, shown.begin}, Range{shown.end, format.width}}) {
        for (int64_t x = margin.begin; x < margin.end; ++x) to[x * step] = channel.fill;
      }
      if (shown.size() == 0) continue;
      const uint8_t* from = pixels.at(0, y - covered.y.begin);
      look_up(channel.values, pixels.has_colour() ? from + channel.source : from, pixels.x_step,
              to + shown.begin * step, step, shown.size());
    }
  }
}

}  // namespace

TensorFormat tensor_format_of(const Recipe& recipe) {
  const auto [width, height] = recipe.size;
  const bool is_planar = recipe.layout == Layout::kNchw;
  TensorFormat format = {.width = width,
                         .height = height,
                         .channel_count = recipe.channel_count(),
                         .element_bytes = static_cast<int>(size_of(recipe.dtype)),
                         .channel_step = is_planar ? width * height : 1,
                         .pixel_step = is_planar ? 1 : recipe.channel_count()};
  const threads::FloatModeScope exact(threads::kDefaultFloatMode);
  for (int c = 0; c < recipe.channel_count(); ++c) {
    TensorFormat::Channel& channel = format.channels[c];
    channel.source = recipe.channels == Channels::kBgr ? 2 - c : c;
    for (int pixel = 0; pixel < 256; ++pixel)
      channel.values[pixel] = element_bits(recipe, c, pixel);
    channel.fill =
        recipe.fill.empty() ? 0 : channel.values[static_cast<int>(for_channel(recipe.fill, c))];
  }
  return format;
}

void write_tensor(const TensorFormat& format, const Pixels& pixels, const Region& covered,
                  void* out) {
  switch (format.element_bytes) {
    case 1: return write_as(format, pixels, covered, static_cast<uint8_t*>(out));
    case 2: return write_as(format, pixels, covered, static_cast<uint16_t*>(out));
    default: return write_as(format, pixels, covered, static_cast<uint32_t*>(out));
  }
}

}  // namespace smalti::image
