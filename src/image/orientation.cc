#include "image/orientation.h"

#include <bit>
#include <optional>
#include <utility>

#include "image/bytes.h"

namespace smalti::image {
namespace {

/// An EXIF block is a small TIFF file. The tag is in its first directory.
std::optional<uint32_t> code_in_exif(std::string_view tiff) {
  constexpr uint32_t kOrientationTag = 0x0112;
  enum Type {
    kShort = 3,
    kLong,
    kRatio,
    kSignedByte,
    kSignedShort = 8,
    kSignedLong,
    kSignedRatio,
    kFloat
  };
  constexpr size_t kEntryBytes = 12;

  while (tiff.starts_with(kExifPrefix)) tiff.remove_prefix(kExifPrefix.size());
  const bool big_endian = tiff.starts_with("MM");
  if (!big_endian && !tiff.starts_with("II")) return std::nullopt;
  const auto read = [&](size_t at, size_t bytes) {
    return at + bytes <= tiff.size() ? read_unsigned(tiff.substr(at, bytes), big_endian) : 0;
  };
  const size_t directory = read(4, 4);
  size_t entry = directory + 2;
  for (uint32_t left = read(directory, 2); left > 0 && entry + kEntryBytes <= tiff.size(); --left) {
    if (read(entry, 2) == kOrientationTag) {
      // The standard asks for a short, but Pillow takes any kind of number.
      const uint32_t word = read(entry + 8, 4);
      switch (read(entry + 2, 2)) {
        case kSignedByte: return read(entry + 8, 1);
        case kShort:
        case kSignedShort: return read(read(entry + 4, 4) > 2 ? word : entry + 8, 2);
        case kLong:
        case kSignedLong: return read(entry + 4, 4) > 1 ? read(word, 4) : word;
        case kRatio:
        case kSignedRatio: return read(word, 4) / std::max(read(size_t{word} + 4, 4), 1U);
        case kFloat:
          for (uint32_t code = 1; code <= 8; ++code) {
            if (std::bit_cast<float>(word) == static_cast<float>(code)) return code;
          }
          return 1;
        default: return 1;
      }
    }
    entry += kEntryBytes;
  }
  return std::nullopt;
}

std::optional<uint32_t> code_in_xmp(std::string_view xmp) {
  for (const std::string_view lead : {"tiff:Orientation=\"", "tiff:Orientation>"}) {
    const size_t at = xmp.find(lead);
    if (at != xmp.npos && at + lead.size() < xmp.size()) return xmp[at + lead.size()] - '0';
  }
  return std::nullopt;
}

}  // namespace

Pixels Orientation::turn(Pixels stored) const {
  Pixels view = stored;
  view.data =
      stored.at(mirror_x ? stored.size.width - 1 : 0, mirror_y ? stored.size.height - 1 : 0);
  if (mirror_x) view.x_step = -view.x_step;
  if (mirror_y) view.y_step = -view.y_step;
  if (transpose) std::swap(view.x_step, view.y_step);
  view.size = turn(stored.size);
  return view;
}

Region Orientation::stored_part(const Region& upright, Size stored) const {
  Region part = transpose ? Region{upright.y, upright.x} : upright;
  if (mirror_x) part.x = {stored.width - part.x.end, stored.width - part.x.begin};
  if (mirror_y) part.y = {stored.height - part.y.end, stored.height - part.y.begin};
  return part;
}

Orientation orientation_in(std::string_view exif, std::string_view xmp) {
  std::optional<uint32_t> code = code_in_exif(exif);
  if (!code) code = code_in_xmp(xmp);
  return orientation_numbered(code.value_or(1));
}

Orientation orientation_numbered(uint32_t code) {
  switch (code) {
    case 2: return {.mirror_x = true};
    case 3: return {.mirror_x = true, .mirror_y = true};
    case 4: return {.mirror_y = true};
    case 5: return {.transpose = true};
    case 6: return {.mirror_y = true, .transpose = true};
    case 7: return {.mirror_x = true, .mirror_y = true, .transpose = true};
    case 8: return {.mirror_x = true, .transpose = true};
    default: return {};
  }
}

}  // namespace smalti::image
