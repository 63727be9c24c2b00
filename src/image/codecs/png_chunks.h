// A PNG file's structure, read without touching its pixel data.
#pragma once

#include <string_view>

#include "base/function_ref.h"
#include "image/orientation.h"

namespace smalti::image {

/// It borrows the file's bytes.
struct PngChunks {
  enum Colour : uint8_t { kGrey = 0, kRgb = 2, kIndexed = 3, kGreyAlpha = 4, kRgba = 6 };

  /// Throws if the header is damaged, or the file ends before its pixel data does.
  explicit PngChunks(std::string_view file);

  /// Samples in a stored pixel.
  int channels() const;

  /// Gives each piece of the compressed pixels in turn. Throws if one fails its checksum.
  void for_each_piece(FunctionRef<void(std::string_view)> visit) const;

  Orientation orientation() const;

  Size size;
  int bit_depth = 0;
  Colour colour = kGrey;
  bool interlaced = false;
  std::string_view palette;
  bool has_transparency_chunk = false;
  std::string_view exif;
  /// Whole text chunks: an XMP packet, and an EXIF block in hexadecimal, as ImageMagick writes it.
  std::string_view xmp_chunk;
  std::string_view raw_exif_chunk;
  /// The run of IDAT chunks, with their framing.
  std::string_view pixel_chunks;
  size_t compressed_bytes = 0;
};

}  // namespace smalti::image
