// Decoding and resizing images, with the same bits as Pillow. Every function may be called from
// any thread, and runs on that thread alone.
//
//   Tensor photo = image::decode(bytes);  // uint8[height, width, 3]
//   Tensor small = image::resize(photo, {.width = 320, .height = 240});
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "smalti/tensor.h"

namespace smalti::image {

struct Size {
  int64_t width = 0;
  int64_t height = 0;
  bool operator==(const Size&) const = default;
};

/// The values are Pillow's codes, but for the last, which does not smooth when it shrinks.
enum class Filter : uint8_t {
  kNearest,
  kLanczos,
  kBilinear,
  kBicubic,
  kBox,
  kHamming,
  kOpenCvLinear
};

/// Such as "bilinear".
std::string_view name_of(Filter filter);
/// Throws if no filter has this name.
Filter filter_named(std::string_view name);

/// Whether the bytes begin as an image file does. The first 12 are enough.
bool is_image(std::span<const std::byte> encoded);

struct DecodeOptions {
  /// Turn the image upright, as its EXIF orientation asks.
  bool exif = true;
};

/// An image file as RGB: uint8[height, width, 3]. Throws if it is damaged.
Tensor decode(std::span<const std::byte> encoded, const DecodeOptions& options = {});

/// Resizes uint8[height, width] or uint8[height, width, channels], with one to four channels.
/// Each channel is resized by itself, so none is treated as alpha.
Tensor resize(const Tensor& pixels, Size size, Filter filter = Filter::kBilinear);

}  // namespace smalti::image
