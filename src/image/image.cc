#include "smalti/image.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/fail.h"
#include "base/limits.h"
#include "base/shape.h"
#include "image/bytes.h"
#include "image/codecs/decoder.h"
#include "image/resize/resampler.h"

namespace smalti::image {
namespace {

constexpr std::array<std::string_view, 7> kFilterNames = {
    "nearest", "lanczos", "bilinear", "bicubic", "box", "hamming", "opencv-linear"};

}  // namespace

std::string_view name_of(Filter filter) { return kFilterNames.at(static_cast<size_t>(filter)); }

Filter filter_named(std::string_view name) {
  const auto found = std::ranges::find(kFilterNames, name);
  require(found != kFilterNames.end(), "filter: expected one of {}, but got \"{}\"",
          fmt::join(kFilterNames, ", "), name);
  return static_cast<Filter>(found - kFilterNames.begin());
}

Tensor decode(std::span<const std::byte> encoded, const DecodeOptions& options) {
  const std::unique_ptr<Decoder> decoder = open_image(as_chars(encoded));
  const Orientation orientation = options.exif ? decoder->orientation() : Orientation{};
  Workspace workspace;
  const Pixels upright =
      orientation.turn(decoder->decode(Region::all_of(decoder->size()), workspace));
  Tensor rgb(DType::kUint8, {upright.size.height, upright.size.width, 3});
  copy_as_rgb(upright, rgb.values<uint8_t>().data());
  return rgb;
}

Tensor resize(const Tensor& pixels, Size size, Filter filter) {
  const Pixels source = pixels_of(pixels);
  require(size.width > 0 && size.height > 0,
          "expected a positive width and height to resize to, but got {} and {}", size.width,
          size.height);
  check_limit(Limit::kPixels, element_count(Shape{size.height, size.width}), "the resized image");
  Shape shape = pixels.shape();
  shape[0] = size.height;
  shape[1] = size.width;
  Tensor resized(DType::kUint8, std::move(shape));

  const Resampler resampler(source.size, {}, size, Region::all_of(size), filter);
  Workspace workspace;
  const Pixels result = resampler.run(source.crop(resampler.source()), workspace);
  const int64_t row_bytes = size.width * result.channels;
  for (int64_t y = 0; y < size.height; ++y) {
    std::memcpy(&resized.values<uint8_t>()[y * row_bytes], result.at(0, y), row_bytes);
  }
  return resized;
}

}  // namespace smalti::image
