#include "image/codecs/encoder.h"

#include <algorithm>
#include <array>
#include <locale>

#include "base/fail.h"

namespace smalti::image {
namespace {

struct Capacity {
  std::string_view name;
  int64_t longest_side;
  /// The counts of channels, as digits.
  std::string_view channels;
  std::string_view takes;
};

const Capacity& capacity_of(Encoding encoding) {
  static constexpr std::array<Capacity, 3> kCapacities = {{
      // PNG allows more, but readers stop here.
      {"PNG", 1'000'000, "1234", "uint8 or uint16 with 1 to 4 channels"},
      {"JPEG", 65'500, "13", "uint8 with 1 or 3 channels"},
      {"WebP", 16'383, "34", "uint8 with 3 or 4 channels"},
  }};
  return kCapacities.at(static_cast<size_t>(encoding));
}

}  // namespace

Encoding encoding_of(const std::filesystem::path& path) {
  std::string extension = path.extension();
  std::ranges::transform(extension, extension.begin(),
                         [](char letter) { return std::tolower(letter, std::locale::classic()); });
  if (extension == ".png") return Encoding::kPng;
  if (extension == ".jpg" || extension == ".jpeg") return Encoding::kJpeg;
  if (extension == ".webp") return Encoding::kWebp;
  fail("an image's name should end in .jpg, .png or .webp, but is {}", path.native());
}

void check_encodable(Size size, const EncodeOptions& options) {
  require(options.quality >= 1 && options.quality <= 100, "quality: expected 1 to 100, but got {}",
          options.quality);
  const Capacity& capacity = capacity_of(options.encoding);
  require(std::max(size.width, size.height) <= capacity.longest_side,
          "{} holds at most {} pixels a side, but the image is {}x{}{}", capacity.name,
          capacity.longest_side, size.width, size.height,
          options.encoding == Encoding::kPng ? "" : "; PNG holds more");
}

std::string encode(const Tensor& pixels, const EncodeOptions& options) {
  const Capacity& capacity = capacity_of(options.encoding);
  const Shape& shape = pixels.shape();
  const int64_t channels = shape.size() == 2 ? 1 : shape.size() == 3 ? shape[2] : 0;
  const bool wide = pixels.dtype() == DType::kUint16 && options.encoding == Encoding::kPng;
  if ((pixels.dtype() != DType::kUint8 && !wide) || pixels.size() == 0 || channels > 4 ||
      capacity.channels.find(static_cast<char>('0' + channels)) == std::string_view::npos) {
    fail("{} takes pixels of {}, but got {}", capacity.name, capacity.takes,
         describe(pixels.dtype(), shape));
  }
  const int sample_bytes = wide ? 2 : 1;
  const Pixels view{static_cast<const uint8_t*>(pixels.data()),
                    {shape[1], shape[0]},
                    static_cast<int>(channels),
                    shape[1] * channels * sample_bytes,
                    channels * sample_bytes};
  check_encodable(view.size, options);
  switch (options.encoding) {
    case Encoding::kJpeg: return encode_jpeg(view, options.quality);
    case Encoding::kWebp: return encode_webp(view, options.quality);
    default: return encode_png(view, sample_bytes, options.is_flat);
  }
}

}  // namespace smalti::image
