// How a stored image is turned upright.
#pragma once

#include <string_view>

#include "image/pixels.h"

namespace smalti::image {

/// Mirror the stored axes, then swap them.
struct Orientation {
  bool mirror_x = false;
  bool mirror_y = false;
  bool transpose = false;

  /// The upright size for a stored one, and the other way round.
  Size turn(Size size) const { return transpose ? Size{size.height, size.width} : size; }
  /// An upright view of stored pixels.
  Pixels turn(Pixels stored) const;
  /// Where a part of the upright image lies in the stored one.
  Region stored_part(const Region& upright, Size stored) const;
};

/// By the code that TIFF and EXIF give it. An unknown one asks for nothing.
Orientation orientation_numbered(uint32_t code);

/// What a file's EXIF block asks for or, failing that, its XMP packet. Either may be empty.
/// Damaged metadata asks for nothing.
Orientation orientation_in(std::string_view exif, std::string_view xmp);

constexpr std::string_view kExifPrefix{"Exif\0\0", 6};

}  // namespace smalti::image
