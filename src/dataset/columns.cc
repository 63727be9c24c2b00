#include "dataset/columns.h"

#include <arrow/extension_type.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "base/fail.h"
#include "dataset/buffer_pool.h"
#include "smalti/image.h"

namespace smalti::dataset {
namespace {

/// The type that values have beneath any dictionary or extension.
const arrow::DataType& plain(const arrow::DataType& type) {
  if (type.id() == arrow::Type::DICTIONARY) {
    return plain(*static_cast<const arrow::DictionaryType&>(type).value_type());
  }
  if (type.id() == arrow::Type::EXTENSION) {
    return plain(*static_cast<const arrow::ExtensionType&>(type).storage_type());
  }
  return type;
}

bool holds_bytes(const arrow::DataType& type) {
  if (type.id() != arrow::Type::STRUCT) return is_blob(type);
  const auto bytes = static_cast<const arrow::StructType&>(type).GetFieldByName("bytes");
  // A column of paths alone may have no type for its bytes.
  return bytes && (is_blob(*bytes->type()) || bytes->type()->id() == arrow::Type::NA);
}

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

bool starts_with_an_image(const Source& source, const ColumnPath& column) {
  constexpr int64_t kRowsToTry = 64;
  BufferPool pool;
  const auto cursor = source.read_images(column, 0, &pool);
  for (int64_t row = 0; row < std::min(source.rows(), kRowsToTry); ++row) {
    if (image::is_image(cursor->next().bytes)) return true;
  }
  return false;
}

ColumnPath only_image_column(const Source& source) {
  const std::vector<ColumnPath> found = image_columns(source);
  require(!found.empty(),
          "the dataset has no column of images (binary or struct<bytes, path>); it has: {}",
          fmt::join(source.schema().field_names(), ", "));
  std::vector<std::string> names;
  std::transform(found.begin(), found.end(), std::back_inserter(names), dotted);
  require(found.size() == 1,
          "the dataset has several columns of images ({}); choose one with --image (image= in "
          "Python)",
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
  return field ? arrow::field(dotted(path), field->type()) : nullptr;
}

std::shared_ptr<arrow::Field> unique_field_at(const arrow::Schema& schema, const ColumnPath& path) {
  std::shared_ptr<arrow::Field> field = field_at(schema, path);
  require(field != nullptr, "the dataset has several columns named \"{}\"", dotted(path));
  return field;
}

bool is_blob(const arrow::DataType& type) {
  const arrow::Type::type id = plain(type).id();
  return id == arrow::Type::BINARY || id == arrow::Type::LARGE_BINARY ||
         id == arrow::Type::BINARY_VIEW;
}

std::vector<ColumnPath> blob_columns(const arrow::Schema& schema) {
  std::vector<ColumnPath> columns;
  for (const auto& field : schema.fields()) {
    if (holds_bytes(*field->type())) columns.push_back({field->name()});
  }
  return columns;
}

std::vector<ColumnPath> image_columns(const Source& source) {
  std::vector<ColumnPath> blobs = blob_columns(source.schema());
  if (blobs.size() < 2) return blobs;
  std::vector<ColumnPath> images;
  std::copy_if(blobs.begin(), blobs.end(), std::back_inserter(images),
               [&](const ColumnPath& column) { return starts_with_an_image(source, column); });
  return images.empty() ? blobs : images;
}

ColumnPath choose_image_column(const Source& source, const std::string& name) {
  ColumnPath column = name.empty() ? only_image_column(source) : find_column(source.schema(), name);
  const auto field = unique_field_at(source.schema(), column);
  require(holds_bytes(*field->type()),
          "column \"{}\" should hold images as binary or struct<bytes, path>, but is {}",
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
  image_path.emplace_back("path");
  std::vector<ColumnPath> columns;
  for (const auto& field : schema.fields()) {
    if (plain(*field->type()).num_fields() == 0 && !is_blob(*field->type())) {
      columns.push_back({field->name()});
    } else if (field->name() == image.front() && field_at(schema, image_path)) {
      columns.push_back(image_path);
    }
  }
  return columns;
}

}  // namespace smalti::dataset
