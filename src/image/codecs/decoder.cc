#include "image/codecs/decoder.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/fail.h"
#include "base/limits.h"
#include "image/bytes.h"

namespace smalti::image {
namespace {

using namespace std::string_view_literals;

struct Format {
  std::string_view name;
  /// The first bytes, where '?' stands for any.
  std::string_view signature;
  /// Null for formats that are only named when they are refused.
  std::unique_ptr<Decoder> (*open)(std::string_view file) = nullptr;
  bool is_exact = open != nullptr;
};

constexpr Format kFormats[] = {
    {"JPEG", "\xFF\xD8\xFF", open_jpeg},
    {"PNG", "\x89PNG\r\n\x1A\n", open_png},
    {"WebP", "RIFF????WEBP", open_webp},
    {"GIF", "GIF8"},
    {"BMP", "BM????\0\0\0\0"sv},
    {"TIFF", "II*\0"sv},
    {"TIFF", "MM\0*"sv},
    {"AVIF", "????ftypavi"},
    {"HEIC", "????ftyphe", open_heic, false},
    {"HEIF", "????ftypmif1", open_heic, false},
    {"JPEG 2000", "\0\0\0\x0CjP  "sv},
    {"JPEG 2000", "\xFF\x4F\xFF\x51"},
    {"JPEG XL", "\0\0\0\x0CJXL "sv},
    {"JPEG XL", "\xFF\x0A"},
    {"Netpbm", "P5\n"},
    {"Netpbm", "P6\n"},
    {"PDF", "%PDF"},
    {"SVG", "<svg"},
};

const Format* format_of(std::string_view file) {
  for (const Format& format : kFormats) {
    if (std::ranges::equal(format.signature, file.substr(0, format.signature.size()),
                           [](char wanted, char got) { return wanted == '?' || wanted == got; })) {
      return &format;
    }
  }
  return nullptr;
}

std::string escaped(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    const bool printable = byte >= ' ' && byte <= '~';
    text += printable ? std::string(1, byte) : fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
  }
  return text;
}

std::unique_ptr<Decoder> open(std::string_view file, bool must_be_exact) {
  constexpr std::string_view kExpected = "expected a JPEG, PNG or WebP image";
  require(!file.empty(), "{}, but got no bytes", kExpected);
  const Format* format = format_of(file);
  if (format == nullptr) {
    fail("{}, but got {} bytes that begin \"{}\"", kExpected, file.size(),
         escaped(file.substr(0, 16)));
  }
  if (format->open == nullptr || (must_be_exact && !format->is_exact)) {
    fail<UnsupportedError>("{}, but got {}, which is not supported", kExpected, format->name);
  }
  std::unique_ptr<Decoder> decoder = format->open(file);
  const Size size = decoder->size();
  check_limit(Limit::kPixels, size.width * size.height, "the image");
  return decoder;
}

}  // namespace

bool is_image(std::span<const std::byte> encoded) {
  const Format* format = format_of(as_chars(encoded));
  return format != nullptr && format->is_exact;
}

std::unique_ptr<Decoder> open_image(std::string_view file) { return open(file, true); }
std::unique_ptr<Decoder> open_photo(std::string_view file) { return open(file, false); }

}  // namespace smalti::image
