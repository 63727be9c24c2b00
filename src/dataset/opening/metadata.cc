#include "dataset/opening/metadata.h"

#include <arrow/compute/cast.h>
#include <arrow/datum.h>
#include <arrow/table.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/fail.h"
#include "dataset/opening/description.h"
#include "dataset/parquet/parquet_file.h"
#include "dataset/schema/columns.h"
#include "dataset/sources/text_tables.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/text.h"

namespace smalti::dataset {
namespace {

using TablePtr = std::shared_ptr<arrow::Table>;
using ColumnPtr = std::shared_ptr<arrow::ChunkedArray>;

ColumnPtr as_text(const ColumnPtr& column) {
  return value_of(arrow::compute::Cast(column, arrow::utf8())).chunked_array();
}

std::string path_of(const DataFile& table, std::string_view name, const ImageIndex& images) {
  if (trimmed(name).empty()) return "";
  const auto beside = [&](const std::string& text) {
    return normal_path(text.starts_with('/') || is_uri(text)
                           ? without_file_scheme(text)
                           : table.path.parent_path().native() + '/' + text);
  };
  if (std::string path = beside(std::string(name)); images.contains(path)) return path;
  // As it may be typed, or written on Windows, or relative to the dataset's folder.
  std::string plain(trimmed(name));
  std::ranges::replace(plain, '\\', '/');
  std::string from_root = normal_path(table.root().native() + '/' + plain);
  return !images.contains(beside(plain)) && images.contains(from_root) ? from_root : beside(plain);
}

/// Adds each row's image to `paths`, and returns the other columns.
TablePtr take_paths(const DataFile& file, const arrow::Table& table, const ImageIndex& images,
                    std::vector<std::string>& paths) {
  std::vector<int> keys;
  for (int index = 0; index < table.num_columns(); ++index) {
    if (!is_text(*table.field(index)->type())) continue;
    const ColumnPtr first = as_text(table.column(index)->Slice(0, 64));
    const auto names_image = [&](std::string_view name) {
      return images.contains(path_of(file, name, images));
    };
    if (table.field(index)->name() == "file_name") {
      keys = {index};
      break;
    }
    if (std::ranges::any_of(texts_in(*first), names_image)) keys.push_back(index);
  }
  require(keys.size() == 1,
          "expected one column \"file_name\" with the images' paths, but the columns are \"{}\". "
          "To read the images alone, name them with a pattern",
          fmt::join(table.ColumnNames(), "\", \""));
  const ColumnPtr names = as_text(table.column(keys[0]));
  for (const std::string_view name : texts_in(*names)) paths.push_back(path_of(file, name, images));

  arrow::FieldVector fields;
  arrow::ChunkedArrayVector columns;
  for (int index = 0; index < table.num_columns(); ++index) {
    std::string name(trimmed(table.field(index)->name()));
    const bool is_taken = name == "path" || name == "image";
    if (index == keys[0] && (is_taken || lower_case(name) == "file_name")) continue;
    fields.push_back(
        table.field(index)->WithName(is_taken ? "metadata_" + name : name)->WithNullable(true));
    columns.push_back(table.column(index));
  }
  return arrow::Table::Make(arrow::schema(fields), columns, table.num_rows());
}

}  // namespace

std::string normal_path(const std::string& path) {
  if (path.find("/.") == path.npos && path.find("//") == path.npos) return path;
  const size_t start = is_uri(path) ? path.find("://") + 3 : 0;
  return path.substr(0, start) +
         std::filesystem::path(path.substr(start)).lexically_normal().native();
}

Metadata read_metadata(const std::vector<DataFile>& tables, const ImageIndex& images) {
  Metadata metadata;
  std::vector<TablePtr> parts;
  const std::string ending = ending_of(tables[0].name);
  const bool is_text_file = ending == ".csv" || ending == ".jsonl";
  for (const DataFile& file : tables) {
    try {
      require(ending_of(file.name) == ending,
              "the metadata must all have one format, but there is also {}", tables[0].name);
      const TablePtr table = is_text_file ? read_text_table(file) : ParquetFile(file).read_all();
      parts.push_back(take_paths(file, *table, images, metadata.paths));
      if (&file == &tables.back()) metadata.columns = join_tables(parts);
    } catch (...) {
      rethrow_as_error(file.path.native());
    }
  }
  if (ending == ".csv") metadata.columns = with_types(metadata.columns);
  return metadata;
}

}  // namespace smalti::dataset
