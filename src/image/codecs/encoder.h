// Encoding pixels as PNG, JPEG or WebP. The same pixels and options always give the same bytes.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "image/pixels.h"

namespace smalti::image {

enum class Encoding : uint8_t { kPng, kJpeg, kWebp };

/// By the extension. Throws if it is none of the three.
Encoding encoding_of(const std::filesystem::path& path);

struct EncodeOptions {
  Encoding encoding = Encoding::kPng;
  /// From 1 to 100, for JPEG and WebP. WebP is lossless at 100.
  int quality = 90;
  /// For PNG: most pixels equal the one above, as in a mask. Both encoding and decoding then have a
  /// faster way.
  bool is_flat = false;
};

/// Throws unless the format can hold an image of this size, at this quality.
void check_encodable(Size size, const EncodeOptions& options);

/// Encodes [height, width] or [height, width, channels] on the calling thread. PNG takes uint8 or
/// uint16 with 1 to 4 channels, JPEG takes uint8 with 1 or 3, and WebP uint8 with 3 or 4.
std::string encode(const Tensor& pixels, const EncodeOptions& options = {});

/// Encodes pixels in strips that do not depend on each other, so that an image need never be whole
/// in memory and many threads can work on it. The file is head(), each strip in order, and tail().
class StripEncoder {
 public:
  /// Of every strip but the last.
  static constexpr int64_t kRows = 64;

  virtual ~StripEncoder() = default;
  virtual std::string head() const = 0;
  /// Replaces `out`. Different strips may be encoded at once.
  virtual void encode(int64_t strip, const Pixels& rgb, std::string& out) = 0;
  /// Once every strip is encoded.
  virtual std::string tail() const = 0;
};

/// Each records its pixels to an inch.
std::unique_ptr<StripEncoder> png_strips(Size size, int dpi, int channels = 3);
std::unique_ptr<StripEncoder> jpeg_strips(Size size, int dpi, int quality);

// The formats behind `encode`, which has checked their arguments.
std::string encode_png(const Pixels& pixels, int sample_bytes, bool is_flat = false);
std::string encode_jpeg(const Pixels& pixels, int quality);
std::string encode_webp(const Pixels& pixels, int quality);

}  // namespace smalti::image
