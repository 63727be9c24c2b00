#include "mosaic/grid/shape.h"

#include <algorithm>
#include <charconv>
#include <numeric>

#include "base/fail.h"
#include "base/os/mapped_file.h"
#include "image/codecs/decoder.h"

namespace smalti::mosaic {
namespace {

constexpr int64_t kLongestRatio = 1000;

/// The opacity, if there is one and it hides any pixel.
std::optional<image::Pixels> opacity_of(image::Pixels pixels) {
  if (pixels.channels % 2 != 0) return std::nullopt;
  pixels.data += pixels.channels - 1;
  pixels.channels = 1;
  for (int64_t y = 0; y < pixels.size.height; ++y) {
    for (int64_t x = 0; x < pixels.size.width; ++x) {
      if (*pixels.at(x, y) <= 127) return pixels;
    }
  }
  return std::nullopt;
}

CellShape rectangle(int64_t width, int64_t height) {
  const int64_t common = std::gcd(width, height);
  CellShape shape = {Tensor(DType::kUint8, {height / common, width / common})};
  std::ranges::fill(shape.mask.values<uint8_t>(), 255);
  return shape;
}

/// With a corner at the top. Its proportions are a regular one's within a thousandth.
CellShape hexagon() {
  constexpr int64_t kWidth = 208, kHeight = 240, kCap = kHeight / 4;
  CellShape shape = {.mask = Tensor(DType::kUint8, {kHeight, kWidth}),
                     .spacing = CellShape::Shift{kWidth, kHeight - kCap},
                     .offset = {kWidth / 2, 0}};
  auto pixel = shape.mask.values<uint8_t>().begin();
  for (int64_t y = 0; y < kHeight; ++y) {
    for (int64_t x = 0; x < kWidth; ++x) {
      // Twice the way from the middle to the pixel's centre.
      const int64_t across = std::abs(2 * x + 1 - kWidth), up = std::abs(2 * y + 1 - kHeight);
      *pixel++ = (kHeight - up) * kWidth >= 2 * kCap * across ? 255 : 0;
    }
  }
  return shape;
}

CellShape circle() {
  constexpr int64_t kSide = 512;
  CellShape shape = {Tensor(DType::kUint8, {kSide, kSide})};
  for (int64_t at = 0; uint8_t & pixel : shape.mask.values<uint8_t>()) {
    const int64_t across = 2 * (at % kSide) + 1 - kSide, down = 2 * (at / kSide) + 1 - kSide;
    pixel = across * across + down * down <= kSide * kSide ? 255 : 0;
    ++at;
  }
  return shape;
}

/// Reads "4:3" or "4x3".
std::optional<image::Size> ratio_in(std::string_view text) {
  image::Size size;
  const auto [sign, bad_width] = std::from_chars(text.begin(), text.end(), size.width);
  if (bad_width != std::errc() || sign == text.end() || (*sign != ':' && *sign != 'x')) return {};
  const auto [end, bad_height] = std::from_chars(sign + 1, text.end(), size.height);
  if (bad_height != std::errc() || end != text.end()) return {};
  return size;
}

template <class Read>
auto read_file(const std::filesystem::path& path, const Read& read) {
  const MappedFile file(path);
  try {
    return read(file.bytes());
  } catch (const Error&) {
    rethrow_at(path.native());
  }
}

}  // namespace

image::Pixels as_mask(const Tensor& pixels, std::string_view name) {
  try {
    const image::Pixels view = image::pixels_of(pixels);
    return opacity_of(view).value_or(view);
  } catch (const Error&) {
    rethrow_at(name);
  }
}

image::Pixels mask_of(const CellShape& shape) {
  static constexpr uint8_t kOn = 255;
  return shape.mask.size() == 0 ? image::Pixels{&kOn, {1, 1}, 1}
                                : as_mask(shape.mask, "the shape's mask");
}

image::Size tile_size_for(const CellShape& shape, int64_t longer_side) {
  const auto [width, height] = mask_of(shape).size;
  const int64_t longer = std::max(width, height);
  return {ceil_div(width * longer_side, longer), ceil_div(height * longer_side, longer)};
}

Tensor decode_mask(std::string_view file) {
  const std::unique_ptr<image::Decoder> decoder = image::open_image(file);
  image::Workspace workspace;
  const image::Pixels upright = decoder->orientation().turn(
      decoder->decode(image::Region::all_of(decoder->size()), workspace));
  const image::Pixels pixels = opacity_of(upright).value_or(upright);
  Tensor mask(DType::kUint8, {pixels.size.height, pixels.size.width});
  uint8_t* out = mask.values<uint8_t>().data();
  if (pixels.has_colour()) {
    image::copy_as_grey(pixels, out);
    return mask;
  }
  for (int64_t y = 0; y < pixels.size.height; ++y) {
    for (int64_t x = 0; x < pixels.size.width; ++x) *out++ = *pixels.at(x, y);
  }
  return mask;
}

Tensor read_mask(const std::filesystem::path& path) { return read_file(path, decode_mask); }

CellShape CellShape::parse(const std::string& shape) {
  if (shape == "square") return {};
  if (shape == "hexagon") return hexagon();
  if (shape == "circle") return circle();
  if (const std::optional<image::Size> ratio = ratio_in(shape)) {
    const auto [shorter, longer] = std::minmax(ratio->width, ratio->height);
    require(shorter >= 1 && longer <= kLongestRatio,
            "shape: expected a ratio of numbers from 1 to {}, but got {}", kLongestRatio, shape);
    return rectangle(ratio->width, ratio->height);
  }
  std::error_code ignored;
  require(std::filesystem::exists(shape, ignored),
          "shape: expected square, hexagon, circle, a ratio such as 4:3, or a mask image or .mcs "
          "file, but "
          "got \"{}\"",
          shape);
  return read_file(shape, [](std::string_view file) {
    const bool is_image = image::is_image(std::as_bytes(std::span(file)));
    return is_image ? CellShape{decode_mask(file)} : read_mcs(file);
  });
}

}  // namespace smalti::mosaic
