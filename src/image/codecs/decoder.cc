#include "image/codecs/decoder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "base/fail.h"
#include "base/limits.h"
#include "base/os/shared_library.h"
#include "image/bytes.h"

namespace smalti::image {
namespace {

using namespace std::string_view_literals;

/// A codec whose library is large or copyleft, and so is loaded only when a file needs it.
struct Module {
  std::string_view format;
  const char* file;
  /// Debian's packages, to run it and to build it.
  std::string_view library;
  std::string_view headers;
  /// Names a copy of the library in another place.
  const char* variable = nullptr;

  SharedLibrary load() const {
    const char* chosen = variable != nullptr ? std::getenv(variable) : nullptr;
    if (chosen != nullptr && *chosen != '\0' && !SharedLibrary(chosen).loaded())
      return SharedLibrary::failed(
          fmt::format("{} names {}, which cannot be loaded", variable, chosen));
    return SharedLibrary::of_our_own(file);
  }
};

template <const Module& kModule>
std::unique_ptr<Decoder> open_with(std::string_view file) {
  static const SharedLibrary kLoaded = kModule.load();
  static const auto kOpen = kLoaded.find<decltype(smalti_open_image)>("smalti_open_image");
  if (kOpen != nullptr) return std::unique_ptr<Decoder>(kOpen(file));
  if (kLoaded.failure().empty()) {
    fail<UnsupportedError>("this build of Smalti cannot decode {}; install {} and build it again",
                           kModule.format, kModule.headers);
  }
  fail<UnsupportedError>(
      "{} needs a library that is missing ({}); on Debian and Ubuntu, run: apt install {}",
      kModule.format, kLoaded.failure(), kModule.library);
}

constexpr Module kTiff = {"TIFF", "libsmalti_tiff.so", "libtiff6", "libtiff-dev"};
constexpr Module kAvif = {"AVIF", "libsmalti_avif.so", "libavif-bin", "libavif-dev"};
constexpr Module kHeic = {"HEIC", "libsmalti_heic.so", "libheif1", "libheif-dev", "SMALTI_LIBHEIF"};

struct Format {
  std::string_view name;
  /// The first bytes, where '?' stands for any and '_' for white space.
  std::array<std::string_view, 6> signatures;
  /// Those of its files that a folder's listing takes, each followed by a space.
  std::string_view endings;
  /// Null for formats that are only named when they are refused.
  std::unique_ptr<Decoder> (*open)(std::string_view file) = nullptr;
};

constexpr Format kFormats[] = {
    {"JPEG", {"\xFF\xD8\xFF"}, ".jpg .jpeg .jpe .jfif .mpo .jpg_large ", open_jpeg},
    {"PNG", {"\x89PNG\r\n\x1A\n"}, ".png .apng ", open_png},
    {"WebP", {"RIFF????WEBP"}, ".webp ", open_webp},
    {"GIF", {"GIF87a", "GIF89a"}, ".gif ", open_gif},
    {"BMP", {"BM????\0\0\0\0"sv, "BM?????????????\0\0\0"sv}, ".bmp ", open_bmp},
    {"PNM", {"P1_", "P2_", "P3_", "P4_", "P5_", "P6_"}, ".ppm .pgm .pbm .pnm ", open_pnm},
    {"TIFF", {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}, ".tif .tiff ", open_with<kTiff>},
    {"AVIF", {"????ftypavi"}, ".avif ", open_with<kAvif>},
    {"HEIC", {"????ftyphe", "????ftypmif1", "????ftypmsf1"}, ".heic .heif .hif ", open_with<kHeic>},
    {"JPEG 2000", {"\0\0\0\x0CjP  "sv, "\xFF\x4F\xFF\x51"}},
    {"JPEG XL", {"\0\0\0\x0CJXL "sv, "\xFF\x0A"}, ".jxl "},
    {"PDF", {"%PDF"}},
    {"SVG", {"<svg"}},
};

const Format* format_of(std::string_view file) {
  const auto fits = [](char wanted, char got) {
    return wanted == '?' ||
           (wanted == '_' ? " \t\r\n"sv.find(got) != std::string_view::npos : wanted == got);
  };
  for (const Format& format : kFormats) {
    for (const std::string_view signature : format.signatures) {
      if (!signature.empty() &&
          std::ranges::equal(signature, file.substr(0, signature.size()), fits))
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

}  // namespace

bool is_image(std::span<const std::byte> encoded) {
  const Format* format = format_of(as_chars(encoded));
  return format != nullptr && format->open != nullptr;
}

bool is_image_ending(std::string_view ending) {
  const std::string word = fmt::format("{} ", ending);
  return ending.starts_with('.') && ending.find(' ') == ending.npos &&
         std::ranges::any_of(kFormats, [&](const Format& format) {
           return format.endings.find(word) != std::string_view::npos;
         });
}

void check_size(Size size, std::string_view what) {
  require(size.width > 0 && size.height > 0 && std::max(size.width, size.height) <= INT32_MAX,
          "{} claims to have {}x{} pixels", what, size.width, size.height);
  check_limit(Limit::kPixels, size.width * size.height, what);
}

std::unique_ptr<Decoder> open_image(std::string_view file) {
  constexpr std::string_view kExpected = "expected an image";
  require(!file.empty(), "{}, but got no bytes", kExpected);
  const Format* format = format_of(file);
  if (format == nullptr) {
    fail("{}, but got {} bytes that begin \"{}\"", kExpected, file.size(),
         escaped(file.substr(0, 16)));
  }
  if (format->open == nullptr)
    fail<UnsupportedError>("{}, but got {}, which is not supported", kExpected, format->name);
  std::unique_ptr<Decoder> decoder = format->open(file);
  check_size(decoder->size(), "the image");
  return decoder;
}

}  // namespace smalti::image
