#include "dataset/schema/inferred_fields.h"

#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <arrow/util/key_value_metadata.h>

#include <algorithm>

#include "base/fail.h"
#include "dataset/blobs/array_blobs.h"
#include "dataset/blobs/npy.h"
#include "dataset/json.h"
#include "dataset/schema/columns.h"
#include "dataset/storage/buffer_pool.h"
#include "image/codecs/decoder.h"

namespace smalti::dataset {
namespace {

using Kind = Field::Kind;

/// What Hugging Face's metadata says of a column.
struct Feature {
  Feature(const arrow::Schema& schema, const std::string& column) {
    const std::string text =
        schema.metadata() ? schema.metadata()->Get("huggingface").ValueOr("") : "";
    if (text.empty()) return;
    try {
      const Json feature = parse_json(text).at("info").at("features").at(column);
      type = feature.value("_type", "");
      names = feature.value("names", names);
    } catch (const Json::exception&) {
      type.clear();  // it is a hint, and the column can be read without it
    }
  }

  std::string type;
  std::vector<std::string> names;
};

std::string dtype_of(const arrow::DataType& type) {
  if (const auto element = element_of(type)) return std::string(name_of(*element));
  if (is_text(type)) return "str";
  if (is_blob(type)) return "bytes";
  if (type.id() == arrow::Type::TIMESTAMP || type.id() == arrow::Type::DATE32) return "datetime64";
  if (!arrow::is_decimal(type.id())) return "object";
  const auto& decimal = static_cast<const arrow::DecimalType&>(type);
  return fmt::format("decimal({},{})", decimal.precision(), decimal.scale());
}

Blob first_value(const Source& whole, const ColumnPath& column, BufferPool& pool) {
  constexpr int64_t kMostNulls = 64;
  const auto cursor = whole.read_blobs(column, &pool);
  for (int64_t row = 0; row < std::min(whole.rows(), kMostNulls); ++row) {
    if (Blob blob = cursor->at(row); !blob.is_null) return blob;
  }
  return Blob::null();
}

/// Makes the field one of arrays if the column's first value is a .npy file.
void look_for_arrays(const Source& whole, const ColumnPath& column, Field& field) {
  BufferPool pool;
  const Blob first = first_value(whole, column, pool);
  fault_in_data([&] {
    const NpyArray array(first.text());
    field = {field.name, array.dtype, Shape(array.shape.size(), kAnySize), "ndarray",
             field.nullable};
  });
}

/// RGB, unless the first image has samples that are no brightness, as a map of depths does.
Field image_field(const Source& whole, const ColumnPath& column, const Field& plain) {
  Field field = {plain.name, "uint8", Shape{kAnySize, kAnySize, 3}, "image", plain.nullable};
  BufferPool pool;
  const Blob first = first_value(whole, column, pool);
  fault_in_data([&] {
    const image::Decoder::Samples samples = image::open_image(first.text())->samples();
    if (samples.bytes() < 4) return;
    field.dtype = name_of(samples.dtype);
    field.shape = {kAnySize, kAnySize};
  });
  return field;
}

Field inferred(const Source& source, const ColumnPath& column, const arrow::Field& stored,
               Field field, const Feature& feature) {
  const arrow::DataType& type = *stored.type();
  const auto is_named_by_paths = [&] {
    return is_text(type) && names_images(source, column) &&
           std::ranges::none_of(blob_columns(source.schema()), [&](const ColumnPath& blob) {
             return starts_with_an_image(source, blob);
           });
  };
  if (is_list_of_files(type) && starts_with_an_image(source, column))
    return {field.name, "uint8", Shape{kAnySize, kAnySize, 3}, "images", field.nullable};
  if (has_raw_images(stored) || is_named_by_paths() ||
      (holds_bytes(type) && (feature.type == "Image" || starts_with_an_image(source, column)))) {
    return image_field(source.whole(), column, field);
  }
  if (is_blob(type)) look_for_arrays(source.whole(), column, field);
  if (const auto layout = array_layout(stored)) {
    field = {field.name, std::string(name_of(layout->dtype)), layout->logical_shape(),
             layout->is_tensor ? "list" : "", field.nullable};
  }
  return field;
}

}  // namespace

Field field_of(const Source& source, const ColumnPath& column) {
  const auto stored = unique_field_at(source.schema(), column);
  const arrow::DataType& type = *stored->type();
  const Feature feature(source.schema(), stored->name());
  const Field plain{.name = stored->name(),
                    .dtype = dtype_of(plain_type(type)),
                    .nullable = column.size() > 1 || source.file_without(column) != nullptr ||
                                source.schema().GetFieldByName(column.front())->nullable(),
                    .classes = feature.names};
  const std::vector<Field>& all = source.contents().declared;
  const auto declared = std::ranges::find(all, plain.name, &Field::name);
  if (declared == all.end()) return inferred(source, column, *stored, plain, feature);

  Field field = *declared;
  const bool is_stated = std::ranges::count(source.contents().stated, field.name, &Field::name) > 0;
  if (field.codec.empty() && field.element() && field.shape != Shape{}) {
    field.codec = array_layout(*stored) && !has_raw_images(*stored)
                      ? "list"
                      : inferred(source, column, *stored, plain, feature).codec;
  }
  if (field.kind() == Kind::kPlain) {
    field = array_layout(*stored) || (is_list_of_files(type) && !is_stated)
                ? inferred(source, column, *stored, plain, feature)
                : plain;
    if (!declared->classes.empty()) field.classes = declared->classes;
    return field;
  }
  require(holds_bytes(type) || is_text(type) || has_raw_images(*stored) || is_list_of_files(type) ||
              array_layout(*stored) || type.id() == arrow::Type::NA,
          "column \"{}\" is declared as {}, but is {}", field.name, describe(field),
          type.ToString());
  return field;
}

std::vector<Field> fields_of(const Source& source) {
  std::vector<Field> fields;
  for (const auto& field : source.schema().fields()) {
    fields.push_back(field_of(source, {field->name()}));
  }
  return fields;
}

}  // namespace smalti::dataset
