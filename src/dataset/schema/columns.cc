#include "dataset/schema/columns.h"

#include <arrow/array/array_base.h>
#include <arrow/array/array_binary.h>
#include <arrow/array/array_nested.h>
#include <arrow/compute/cast.h>
#include <arrow/extension_type.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iterator>

#include "base/dtype.h"
#include "base/fail.h"
#include "base/text.h"
#include "dataset/blobs/array_blobs.h"
#include "dataset/opening/formats.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/storage/buffer_pool.h"
#include "dataset/write/value_text.h"
#include "smalti/image.h"

namespace smalti::dataset {
namespace {

constexpr int64_t kRowsToTry = 64;

ColumnPath search(const arrow::FieldVector& fields, std::string_view name) {
  for (const auto& field : fields) {
    if (field->name() == name) return {field->name()};
  }
  for (const auto& field : fields) {
    if (field->type()->id() != arrow::Type::STRUCT || !name.starts_with(field->name() + '.')) {
      continue;
    }
    ColumnPath path = search(field->type()->fields(), name.substr(field->name().size() + 1));
    if (path.empty()) continue;
    path.insert(path.begin(), field->name());
    return path;
  }
  return {};
}

bool is_of_tables(const Contents& contents) {
  return contents.format != "images" && contents.format != "webdataset";
}

ColumnPath only_image_column(const Source& source) {
  const std::vector<ColumnPath> found = image_columns(source);
  for (const auto& field : source.schema().fields()) {
    if (!found.empty() || !has_names_of_images(source, {field->name()})) continue;
    BufferPool pool;
    const Blob first = source.whole().read_blobs({field->name()}, &pool)->at(0);
    fail("column \"{}\" names images, but none of the first can be read: {}", field->name(),
         first.error.empty() ? "they are of another kind" : first.error);
  }
  require(!found.empty(),
          "the dataset has no column of images (binary, struct<bytes, path>, or paths inside its "
          "folder or that of the option image_root); it has: {}",
          fmt::join(source.schema().field_names(), ", "));
  std::vector<std::string> names;
  std::transform(found.begin(), found.end(), std::back_inserter(names), dotted);
  require(found.size() == 1,
          "the dataset has several columns of images ({}); choose one with the option image",
          fmt::join(names, ", "));
  return found.front();
}

}  // namespace

std::string dotted(const ColumnPath& path) { return fmt::to_string(fmt::join(path, ".")); }

ColumnPath find_column(const arrow::Schema& schema, const std::string& name) {
  ColumnPath path = search(schema.fields(), name);
  if (path.empty()) {
    fail("the dataset has no column \"{}\"; its columns are: {}", name,
         fmt::join(schema.field_names(), ", "));
  }
  return path;
}

std::shared_ptr<arrow::Field> field_at(const arrow::Schema& schema, const ColumnPath& path) {
  std::shared_ptr<arrow::Field> field = schema.GetFieldByName(path.front());
  for (size_t depth = 1; field && depth < path.size(); ++depth) {
    if (field->type()->id() != arrow::Type::STRUCT) return nullptr;
    field = static_cast<const arrow::StructType&>(*field->type()).GetFieldByName(path[depth]);
  }
  return field ? field->WithName(dotted(path))->WithNullable(true) : nullptr;
}

std::shared_ptr<arrow::Field> unique_field_at(const arrow::Schema& schema, const ColumnPath& path) {
  std::shared_ptr<arrow::Field> field = field_at(schema, path);
  require(field != nullptr, "the dataset has several columns named \"{}\"", dotted(path));
  return field;
}

std::shared_ptr<arrow::Array> array_at(const arrow::RecordBatch& batch, const ColumnPath& path) {
  std::shared_ptr<arrow::Array> array = batch.GetColumnByName(path.front());
  for (size_t depth = 1; array && depth < path.size(); ++depth) {
    if (array->type_id() != arrow::Type::STRUCT) return nullptr;
    const auto& parent = static_cast<const arrow::StructArray&>(*array);
    const int child = parent.struct_type()->GetFieldIndex(path[depth]);
    array = child < 0 ? nullptr : value_of(parent.GetFlattenedField(child));
  }
  return array;
}

const arrow::DataType& plain_type(const arrow::DataType& type) {
  if (type.id() == arrow::Type::DICTIONARY) {
    return plain_type(*static_cast<const arrow::DictionaryType&>(type).value_type());
  }
  if (type.id() == arrow::Type::EXTENSION) {
    return plain_type(*static_cast<const arrow::ExtensionType&>(type).storage_type());
  }
  return type;  // NOLINT(bugprone-return-const-ref-from-parameter): types are never temporaries
}

bool is_blob(const arrow::DataType& type) {
  const arrow::Type::type id = plain_type(type).id();
  return id == arrow::Type::BINARY || id == arrow::Type::LARGE_BINARY ||
         id == arrow::Type::BINARY_VIEW;
}

bool is_text(const arrow::DataType& type) {
  const arrow::Type::type id = plain_type(type).id();
  return id == arrow::Type::STRING || id == arrow::Type::LARGE_STRING ||
         id == arrow::Type::STRING_VIEW;
}

bool holds_bytes(const arrow::DataType& type) {
  if (type.id() != arrow::Type::STRUCT) return is_blob(type);
  const auto bytes = static_cast<const arrow::StructType&>(type).GetFieldByName("bytes");
  // A column of paths alone may have no type for its bytes.
  return bytes && (is_blob(*bytes->type()) || bytes->type()->id() == arrow::Type::NA);
}

bool is_spark_image(const arrow::DataType& type) {
  const auto has = [&](const char* name, arrow::Type::type id) {
    const auto field = static_cast<const arrow::StructType&>(type).GetFieldByName(name);
    return field && field->type()->id() == id;
  };
  return type.id() == arrow::Type::STRUCT && has("data", arrow::Type::BINARY) &&
         has("height", arrow::Type::INT32) && has("width", arrow::Type::INT32) &&
         has("nChannels", arrow::Type::INT32);
}

bool has_raw_images(const arrow::Field& column) {
  return is_spark_image(*column.type()) || is_daft_image(column);
}

bool is_list_of_files(const arrow::DataType& type) {
  return (type.id() == arrow::Type::LIST || type.id() == arrow::Type::LARGE_LIST) &&
         holds_bytes(*type.field(0)->type());
}

std::shared_ptr<arrow::DataType> arrow_type_of(DType dtype) {
  switch (dtype) {
    case DType::kBool: return arrow::boolean();
    case DType::kInt8: return arrow::int8();
    case DType::kInt16: return arrow::int16();
    case DType::kInt32: return arrow::int32();
    case DType::kInt64: return arrow::int64();
    case DType::kUint8: return arrow::uint8();
    case DType::kUint16: return arrow::uint16();
    case DType::kUint32: return arrow::uint32();
    case DType::kUint64: return arrow::uint64();
    case DType::kFloat16: return arrow::float16();
    case DType::kFloat32: return arrow::float32();
    case DType::kFloat64: return arrow::float64();
  }
  return nullptr;
}

std::optional<DType> element_of(const arrow::DataType& type) {
  for (const DTypeFacts& facts : kDTypeFacts) {
    if (arrow_type_of(facts.dtype)->id() == type.id()) return facts.dtype;
  }
  return std::nullopt;
}

std::vector<ColumnPath> blob_columns(const arrow::Schema& schema) {
  std::vector<ColumnPath> columns;
  for (const auto& field : schema.fields()) {
    if (holds_bytes(*field->type()) || has_raw_images(*field) || is_list_of_files(*field->type())) {
      columns.push_back({field->name()});
    }
  }
  return columns;
}

bool starts_with_an_image(const Source& source, const ColumnPath& column) {
  BufferPool pool;
  const auto cursor = source.whole().read_blobs(column, &pool);
  for (int64_t row = 0; row < std::min(source.whole().rows(), kRowsToTry); ++row) {
    for (const Blob& blob : items_of(cursor->at(row))) {
      if (blob.array || image::is_image(blob.bytes)) return true;
    }
  }
  return false;
}

bool has_names_of_images(const Source& source, const ColumnPath& column) {
  const Source& whole = source.whole();
  if (whole.rows() == 0 || !is_text(*field_at(whole.schema(), column)->type())) return false;
  const auto values = whole.read_columns({column})->at(0, kRowsToTry).arrays.front();
  for (int64_t row = 0; row < values->length(); ++row) {
    std::string quoted;
    append_json(*values, row, quoted);
    quoted.pop_back();
    if (has_image_extension(trimmed(quoted)))
      return !quoted.starts_with("\"http://") && !quoted.starts_with("\"https://");
  }
  return false;
}

bool names_images(const Source& source, const ColumnPath& column) {
  const Contents& contents = source.contents();
  const bool can_name =
      contents.files.empty() ? !contents.named_files->image_root().empty() : is_of_tables(contents);
  return can_name && has_names_of_images(source, column) && starts_with_an_image(source, column);
}

std::vector<ColumnPath> image_columns(const Source& source) {
  std::vector<ColumnPath> images;
  for (const Field& field : source.contents().declared) {
    if (field.kind() != Field::Kind::kImage) continue;
    if (ColumnPath path = search(source.schema().fields(), field.name); !path.empty()) {
      images.push_back(std::move(path));
    }
  }
  if (!images.empty()) return images;
  std::vector<ColumnPath> blobs = blob_columns(source.schema());
  if (blobs.size() == 1 && !is_list_of_files(*field_at(source.schema(), blobs[0])->type()))
    return blobs;
  std::ranges::copy_if(blobs, std::back_inserter(images), [&](const ColumnPath& column) {
    return starts_with_an_image(source, column);
  });
  if (!images.empty()) return images;
  for (const auto& field : source.schema().fields()) {
    if (is_text(*field->type()) && names_images(source, {field->name()})) {
      images.push_back({field->name()});
    }
  }
  return images.empty() ? blobs : images;
}

void for_each_named_file(const Source& source,
                         FunctionRef<void(const std::filesystem::path&)> visit) {
  const Source& whole = source.whole();
  const Contents& contents = whole.contents();
  if (contents.files.empty() || !is_of_tables(contents)) return;
  for (ColumnPath column : image_columns(whole)) {
    if (!is_text(*field_at(whole.schema(), column)->type())) column.emplace_back("path");
    const auto field = field_at(whole.schema(), column);
    if (!field || !is_text(*field->type())) continue;
    const auto cursor = whole.read_columns({column});
    for (int64_t row = 0; row < whole.rows();) {
      const DataFile& table = *whole.file_of_block(contents.block_of(row));
      const Columns read = cursor->at(row, whole.rows() - row);
      const auto names = value_of(arrow::compute::Cast(*read.arrays[0], arrow::utf8()));
      for (const auto name : static_cast<const arrow::StringArray&>(*names)) {
        if (name) visit(contents.named_files->locate(table, std::string(*name)));
      }
      row += read.rows;
    }
  }
}

ColumnPath choose_image_column(const Source& source, const std::string& name) {
  ColumnPath column = name.empty() ? only_image_column(source) : find_column(source.schema(), name);
  const auto field = unique_field_at(source.schema(), column);
  const arrow::DataType& type = *field->type();
  require(
      holds_bytes(type) || is_text(type) || has_raw_images(*field) || is_list_of_files(type) ||
          array_layout(*field),
      "column \"{}\" should hold images as binary, struct<bytes, path>, paths or arrays, but is {}",
      field->name(), field->type()->ToString());
  if (const DataFile* stray = source.file_without(column)) {
    fail(
        "{} has no column \"{}\", unlike the dataset's other files; move it, or name the others "
        "with a pattern",
        stray->path.native(), field->name());
  }
  return column;
}

std::vector<ColumnPath> scalar_columns(const arrow::Schema& schema, const ColumnPath& image) {
  ColumnPath image_path = image;
  image_path.emplace_back(is_spark_image(*field_at(schema, image)->type()) ? "origin" : "path");
  std::vector<ColumnPath> columns;
  for (const auto& field : schema.fields()) {
    if (plain_type(*field->type()).num_fields() == 0 && !is_blob(*field->type())) {
      columns.push_back({field->name()});
    } else if (field->name() == image.front() && field_at(schema, image_path)) {
      columns.push_back(image_path);
    }
  }
  return columns;
}

}  // namespace smalti::dataset
