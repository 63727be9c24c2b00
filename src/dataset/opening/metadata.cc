#include "dataset/opening/metadata.h"

#include <arrow/array/array_binary.h>
#include <arrow/array/builder_binary.h>
#include <arrow/compute/cast.h>
#include <arrow/csv/options.h>
#include <arrow/csv/reader.h>
#include <arrow/io/memory.h>
#include <arrow/json/options.h>
#include <arrow/json/reader.h>
#include <arrow/table.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/fail.h"
#include "base/limits.h"
#include "dataset/opening/description.h"
#include "dataset/parquet/parquet_file.h"
#include "dataset/schema/columns.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/text.h"

namespace smalti::dataset {
namespace {

using TablePtr = std::shared_ptr<arrow::Table>;
using ColumnPtr = std::shared_ptr<arrow::ChunkedArray>;

constexpr std::string_view kCsvHint = "a CSV file needs commas, and its header on the first line";

/// All of a CSV file's columns are text, as their types depend on all of the files.
TablePtr read_text_table(const DataFile& file, bool is_csv) {
  constexpr int32_t kBlockBytes = 64 << 20;  // and so the longest row
  check_limit(Limit::kTensorBytes, file.stamp.bytes, "the file");
  const std::string text = file.start(file.stamp.bytes);
  require(is_utf8(text) && text.find('\0') == text.npos,
          "expected UTF-8 text; save the file in that encoding");
  const auto input =
      arrow::io::BufferReader::FromString(std::string(trimmed(text)) + '\n').release();
  const std::shared_ptr<arrow::io::InputStream> stream(input);
  arrow::MemoryPool* pool = arrow::system_memory_pool();
  if (!is_csv) {
    return value_of(
        value_of(arrow::json::TableReader::Make(pool, stream, {false, kBlockBytes}, {}))->Read());
  }
  const arrow::csv::ReadOptions reading = {.use_threads = false, .block_size = kBlockBytes};
  const arrow::csv::ParseOptions parsing = {.newlines_in_values = true};
  arrow::csv::ConvertOptions converting;
  converting.default_column_type = arrow::utf8();
  converting.null_values = {""};
  converting.strings_can_be_null = true;
  const auto table = value_of(arrow::csv::TableReader::Make(arrow::io::IOContext(pool), stream,
                                                            reading, parsing, converting))
                         ->Read();
  require(table.ok(), "{}; {}", table.status().message(), kCsvHint);
  require((*table)->schema()->HasDistinctFieldNames(), "two columns have one name, or none; {}",
          kCsvHint);
  return *table;
}

std::vector<std::string_view> texts_in(const ColumnPtr& column) {
  std::vector<std::string_view> texts;
  for (const auto& chunk : column->chunks()) {
    for (const auto text : static_cast<const arrow::StringArray&>(*chunk))
      texts.push_back(text.value_or(""));
  }
  return texts;
}

ColumnPtr as_text(const ColumnPtr& column) {
  return value_of(arrow::compute::Cast(column, arrow::utf8())).chunked_array();
}

/// Numbers or booleans, if all are and none would change: "007" and a long id stay text.
ColumnPtr typed(const ColumnPtr& column) {
  constexpr size_t kExactDigits = 15;
  arrow::StringBuilder values;
  bool has_long_integer = false;
  for (std::string_view text : texts_in(column)) {
    text = trimmed(text);
    check(text.empty() ? values.AppendNull() : values.Append(text));
    if (text.starts_with('-')) text.remove_prefix(1);
    if (text.size() > 1 && text[0] == '0' && text[1] != '.') return column;
    has_long_integer |=
        text.size() > kExactDigits && text.find_first_not_of("0123456789") == text.npos;
  }
  const auto texts = value_of(values.Finish());
  if (texts->null_count() == texts->length()) return column;
  for (const auto& type : {arrow::int64(), arrow::float64(), arrow::boolean()}) {
    if (type->id() == arrow::Type::DOUBLE && has_long_integer) continue;
    if (const auto cast = arrow::compute::Cast(*texts, type); cast.ok())
      return std::make_shared<arrow::ChunkedArray>(*cast);
  }
  return column;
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
    if (std::ranges::any_of(texts_in(first), names_image)) keys.push_back(index);
  }
  require(
      keys.size() == 1,
      "expected one column \"file_name\" with the images' paths, but the columns are \"{}\"{}{}. "
      "To read the images alone, name them with a pattern",
      fmt::join(table.ColumnNames(), "\", \""), ending_of(file.name) == ".csv" ? "; " : "",
      ending_of(file.name) == ".csv" ? kCsvHint : "");
  const ColumnPtr names = as_text(table.column(keys[0]));
  for (const std::string_view name : texts_in(names)) paths.push_back(path_of(file, name, images));

  arrow::FieldVector fields;
  arrow::ChunkedArrayVector columns;
  for (int index = 0; index < table.num_columns(); ++index) {
    std::string name(trimmed(table.field(index)->name()));
    const bool is_taken = name == "path" || name == "image";
    const bool is_blank = name.empty() && table.column(index)->null_count() == table.num_rows();
    if (is_blank || (index == keys[0] && (is_taken || lower_case(name) == "file_name"))) continue;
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
      const TablePtr table =
          is_text_file ? read_text_table(file, ending == ".csv") : ParquetFile(file).read_all();
      parts.push_back(take_paths(file, *table, images, metadata.paths));
      if (&file != &tables.back()) continue;
      metadata.columns = value_of(
          arrow::ConcatenateTables(parts, {true, arrow::Field::MergeOptions::Permissive()}));
    } catch (...) {
      rethrow_as_error(file.path.native());
    }
  }
  for (int index = 0; ending == ".csv" && index < metadata.columns->num_columns(); ++index) {
    const ColumnPtr column = typed(metadata.columns->column(index));
    metadata.columns = value_of(metadata.columns->SetColumn(
        index, metadata.columns->field(index)->WithType(column->type()), column));
  }
  return metadata;
}

}  // namespace smalti::dataset
