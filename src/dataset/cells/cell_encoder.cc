#include "dataset/cells/cell_encoder.h"

#include "base/fail.h"
#include "dataset/cells/cell_codec.h"
#include "dataset/cells/npy.h"
#include "image/codecs/decoder.h"
#include "image/codecs/encoder.h"

namespace smalti::dataset {
namespace {

using image::Encoding;
using Kind = Field::Kind;

/// Any format will do for the codec "image", and what has to be encoded loses nothing.
Encoding encoding_for(const Field& field) {
  return field.codec == "jpeg"   ? Encoding::kJpeg
         : field.codec == "webp" ? Encoding::kWebp
                                 : Encoding::kPng;
}

/// Whether every reader gets these pixels from the file, and not only those that convert.
bool can_keep(const Field& field, std::string_view file, const Tensor& pixels) {
  const std::string_view format = file.starts_with("\x89PNG")    ? "png"
                                  : file.starts_with("\xFF\xD8") ? "jpeg"
                                  : file.starts_with("RIFF")     ? "webp"
                                                                 : "";
  const auto [channels, bytes] = image::open_image(file)->samples();
  return !format.empty() && (field.codec == "image" || field.codec == format) &&
         channels == (pixels.shape().size() == 3 ? pixels.shape().back() : 1) &&
         static_cast<size_t>(bytes) == size_of(pixels.dtype());
}

std::string encode_image(const Field& field, const Cell& cell) {
  const Tensor pixels = decode_cell(field, cell);
  if (!cell.array && can_keep(field, cell.text(), pixels)) return std::string(cell.text());
  return image::encode(pixels, {encoding_for(field), field.quality});
}

std::string encode_array(const Field& field, const Cell& cell) {
  std::string npy = cell.array            ? to_npy(decode_cell(field, cell))
                    : is_npz(cell.text()) ? from_npz(cell.text())
                                          : std::string(cell.text());
  const NpyArray array(npy);
  field.check_value(array.dtype, array.shape);
  return field.kind() == Kind::kNpz ? to_npz(npy) : npy;
}

}  // namespace

void check_writable(const Field& field) {
  require(field.kind() != Kind::kList,
          R"(the codec "list" is for reading; arrays are written with "ndarray")");
  if (field.kind() != Kind::kImage || encoding_for(field) == Encoding::kPng) return;
  const Shape shape = field.shape.value_or(Shape{});
  const bool is_grey = shape.size() == 2 && field.codec == "jpeg";
  require(field.dtype == "uint8" && (is_grey || (shape.size() == 3 && shape.back() == 3)),
          "{} cannot hold {}, but png can", field.codec, describe(field));
}

Tensor encode_cell(const Field& field, const Cell& cell) {
  if (cell.is_null) {
    require(field.nullable, "it is null, but the field is not nullable");
    return {};
  }
  if (!cell.error.empty()) throw InvalidInputError(cell.error);
  const auto bytes =
      std::make_shared<std::string>(field.kind() == Kind::kImage   ? encode_image(field, cell)
                                    : field.kind() == Kind::kBytes ? std::string(cell.text())
                                                                   : encode_array(field, cell));
  constexpr size_t kLargestCell = size_t{1} << 30;
  if (bytes->size() > kLargestCell) {
    fail<LimitError>("it takes {} bytes, but a cell holds up to {}", bytes->size(), kLargestCell);
  }
  return {DType::kUint8, {std::ssize(*bytes)}, bytes->data(), bytes};
}

}  // namespace smalti::dataset
