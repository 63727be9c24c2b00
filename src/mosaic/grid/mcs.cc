// MosaicMagnifique's cell shapes.
#include "image/qt_stream.h"
#include "mosaic/grid/shape.h"

namespace smalti::mosaic {

CellShape read_mcs(std::string_view file) {
  constexpr std::string_view kMagic = "\x87\xAE\xCF\xB1";
  require(file.starts_with(kMagic), "expected a .mcs file, or an image");
  image::QtStream fields(file.substr(kMagic.size()), ".mcs");
  const uint32_t version = fields.number("version");
  if (version != 7 && version != 8) {
    fail<UnsupportedError>("expected a .mcs file of version 7 or 8, but got version {}", version);
  }
  fields.string("name");
  CellShape shape = {version == 7 ? fields.matrix(1, "mask") : decode_mask(fields.string("mask"))};
  for (auto* spacing : {&shape.spacing, &shape.alternate_spacing}) {
    const auto [rows, columns] = fields.rows_and_columns("spacings");
    *spacing = {columns, rows};
  }
  // A row's offset moves it sideways.
  const auto [of_rows, of_columns] = fields.rows_and_columns("offsets");
  shape.offset = {of_rows, of_columns};
  for (CellShape::Flip* flip : {&shape.odd_columns, &shape.odd_rows}) {
    const std::string_view flags = fields.take(2, "flips");
    *flip = {flags[0] != 0, flags[1] != 0};
  }
  return shape;
}

}  // namespace smalti::mosaic
