// What a column holds, once it is decoded.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "smalti/tensor.h"

namespace smalti::dataset {

/// The names that lead from a table through its structs to a column.
using ColumnPath = std::vector<std::string>;

/// In a field's shape: a size that differs from row to row.
constexpr int64_t kAnySize = -1;

struct Field {
  enum class Kind {
    /// Arrow's values as they are. Every other kind is read as blobs.
    kPlain,
    kBytes,
    kImage,
    kNpy,
    kNpz,
    /// Arrow's lists of numbers, or its tensors.
    kList,
  };

  std::string name;
  /// A DType's name, "str", "bytes", "datetime64", "decimal(precision,scale)" or "object".
  std::string dtype;
  /// Unknown if even the number of axes may vary.
  std::optional<Shape> shape = Shape{};
  /// "image" (any format), "images" (a list of those), "png", "jpeg", "webp", "ndarray",
  /// "compressed_ndarray", "list" or none.
  std::string codec;
  bool nullable = true;
  /// For writing JPEG and WebP.
  int quality = 90;
  /// What the values 0, 1, 2... of a label stand for.
  std::vector<std::string> classes;

  Kind kind() const;
  bool is_list_of_images() const { return codec == "images"; }
  /// Empty unless the elements are numbers.
  std::optional<DType> element() const { return dtype_named(dtype); }
  /// Whether every row is an array of numbers of one shape.
  bool is_fixed() const;
  /// Throws unless an array of this type and shape is a value of the field.
  void check_value(std::string_view element_type, const Shape& sizes) const;
};

/// Such as "uint8[?,?,3]".
std::string describe(const Field& field);

/// A JSON list of objects, with null for any size.
std::string to_json(const std::vector<Field>& fields);
/// Throws if a field contradicts itself.
std::vector<Field> fields_from_json(std::string_view json);

/// The key of a Parquet file's metadata under which Smalti writes that list.
constexpr const char* kFieldsKey = "smalti.fields.v1";

}  // namespace smalti::dataset
