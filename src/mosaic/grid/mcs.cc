// MosaicMagnifique's cell shapes: big-endian numbers, and strings that follow their lengths.
#include <algorithm>

#include "base/fail.h"
#include "image/bytes.h"
#include "mosaic/grid/shape.h"

namespace smalti::mosaic {
namespace {

constexpr std::string_view kMagic = "\x87\xAE\xCF\xB1";

class Fields {
 public:
  explicit Fields(std::string_view bytes) : left_(bytes) {}

  uint32_t number(std::string_view what) { return image::read_unsigned(take(4, what)); }

  std::string_view string(std::string_view what) {
    constexpr uint32_t kNull = 0xFFFFFFFF;
    const uint32_t length = number(what);
    return take(length == kNull ? 0 : length, what);
  }

  /// The rows' number comes before the columns'.
  std::pair<int64_t, int64_t> rows_and_columns(std::string_view what) {
    return {static_cast<int32_t>(number(what)), static_cast<int32_t>(number(what))};
  }

  CellShape::Flip flip() {
    const std::string_view flags = take(2, "flips");
    return {flags[0] != 0, flags[1] != 0};
  }

 private:
  std::string_view take(size_t bytes, std::string_view what) {
    require(bytes <= left_.size(), "truncated .mcs file: expected {} bytes of its {}, but got {}",
            bytes, what, left_.size());
    left_.remove_prefix(bytes);
    return {left_.data() - bytes, bytes};
  }

  std::string_view left_;
};

Tensor raw_mask(Fields& fields) {
  const uint32_t type = fields.number("mask");
  const auto [rows, columns] = fields.rows_and_columns("mask");
  const std::string_view bytes = fields.string("mask");
  require(type == 0, "damaged .mcs file: expected a grey mask, but its type is {}", type);
  require(rows > 0 && columns > 0 && rows * columns == std::ssize(bytes),
          "damaged .mcs file: a mask of {}x{} has {} bytes", columns, rows, bytes.size());
  return Tensor(DType::kUint8, {rows, columns}, bytes.data()).clone();
}

}  // namespace

CellShape read_mcs(std::string_view file) {
  require(file.starts_with(kMagic), "expected a .mcs file, or an image");
  Fields fields(file.substr(kMagic.size()));
  const uint32_t version = fields.number("version");
  if (version != 7 && version != 8) {
    fail<UnsupportedError>("expected a .mcs file of version 7 or 8, but got version {}", version);
  }
  fields.string("name");
  CellShape shape = {version == 7 ? raw_mask(fields) : decode_mask(fields.string("mask"))};
  for (auto* spacing : {&shape.spacing, &shape.alternate_spacing}) {
    const auto [rows, columns] = fields.rows_and_columns("spacings");
    *spacing = {columns, rows};
  }
  // A row's offset moves it sideways.
  const auto [of_rows, of_columns] = fields.rows_and_columns("offsets");
  shape.offset = {of_rows, of_columns};
  shape.odd_columns = fields.flip();
  shape.odd_rows = fields.flip();
  return shape;
}

}  // namespace smalti::mosaic
