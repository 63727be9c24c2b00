#include "dataset/sources/text_tables.h"

#include <arrow/array/array_binary.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/compute/api_vector.h>
#include <arrow/compute/cast.h>
#include <arrow/csv/options.h>
#include <arrow/csv/reader.h>
#include <arrow/io/memory.h>
#include <arrow/json/options.h>
#include <arrow/json/reader.h>
#include <arrow/table.h>

#include <algorithm>

#include "base/fail.h"
#include "base/limits.h"
#include "dataset/source.h"
#include "dataset/sources/csv_layout.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/text.h"

namespace smalti::dataset {
namespace {

using TablePtr = std::shared_ptr<arrow::Table>;
using ColumnPtr = std::shared_ptr<arrow::ChunkedArray>;

constexpr int32_t kLongestRow = 64 << 20;

std::shared_ptr<arrow::io::InputStream> stream_of(std::string_view text) {
  return arrow::io::BufferReader::FromString(std::string(text) + '\n');
}

/// A spreadsheet saves the empty rows and columns that it has once formatted.
TablePtr without_blanks(TablePtr table) {
  std::vector<bool> is_filled(table->num_rows());
  for (int index = table->num_columns() - 1; index >= 0; --index) {
    bool has_any = !table->field(index)->name().empty();
    for (size_t row = 0; const std::string_view text : texts_in(*table->column(index))) {
      if (!trimmed(text).empty()) is_filled[row] = has_any = true;
      ++row;
    }
    if (!has_any) table = value_of(table->RemoveColumn(index));
  }
  if (std::ranges::count(is_filled, false) == 0) return table;
  arrow::BooleanBuilder filter;
  check(filter.AppendValues(is_filled));
  return value_of(arrow::compute::Filter(table, value_of(filter.Finish()))).table();
}

/// As where semicolons part the cells. With three digits after each, they may mark thousands.
bool has_decimal_commas(const std::vector<std::string_view>& texts) {
  bool is_sure = false;
  for (std::string_view text : texts) {
    text = trimmed(text);
    if (text.starts_with('-')) text.remove_prefix(1);
    if (text.find_first_not_of("0123456789,") != text.npos || text.find(',') != text.rfind(','))
      return false;
    is_sure |= text.find(',') != text.npos &&
               (text.size() - text.find(',') != 4 || text.starts_with("0,"));
  }
  return is_sure;
}

/// With its cells as a plain CSV file would have them.
TablePtr in_plain_form(TablePtr table, const CsvLayout& layout) {
  for (int index = 0; index < table->num_columns(); ++index) {
    const std::vector<std::string_view> texts = texts_in(*table->column(index));
    const bool has_commas = layout.separator != ',' && has_decimal_commas(texts);
    if (!has_commas && !layout.is_padded) continue;
    arrow::StringBuilder cells;
    for (const std::string_view text : texts) {
      std::string cell(trimmed(text));
      if (has_commas) std::ranges::replace(cell, ',', '.');
      check(cell.empty() ? cells.AppendNull() : cells.Append(cell));
    }
    table =
        value_of(table->SetColumn(index, table->field(index),
                                  std::make_shared<arrow::ChunkedArray>(value_of(cells.Finish()))));
  }
  return table;
}

TablePtr read_json_lines(std::string_view text) {
  const auto read =
      value_of(arrow::json::TableReader::Make(arrow::system_memory_pool(), stream_of(text),
                                              {false, kLongestRow}, {}))
          ->Read();
  require(read.ok(), "expected a JSON object on each line, with one type for each key: {}",
          read.status().message());
  return *read;
}

TablePtr read_csv(std::string_view text) {
  const CsvLayout layout = find_csv_layout(text);
  arrow::csv::ParseOptions parsing = {.delimiter = layout.separator, .newlines_in_values = true};
  std::string ragged;
  parsing.invalid_row_handler = [&](const arrow::csv::InvalidRow& row) {
    if (row.text.find_first_not_of(" \t,;|\"") == row.text.npos)
      return arrow::csv::InvalidRowResult::Skip;
    ragged = fmt::format("expected {} in each row, but this has {}: {}",
                         counted(row.expected_columns, "cell"), row.actual_columns,
                         shown(row.text.substr(0, 80)));
    return arrow::csv::InvalidRowResult::Error;
  };
  arrow::csv::ConvertOptions converting;
  converting.default_column_type = arrow::utf8();
  converting.null_values = {""};
  converting.strings_can_be_null = true;
  const auto read =
      value_of(
          arrow::csv::TableReader::Make(
              arrow::io::IOContext(arrow::system_memory_pool()), stream_of(layout.rows),
              {.use_threads = false, .block_size = kLongestRow, .column_names = layout.columns},
              parsing, converting))
          ->Read();
  require(ragged.empty(), "{}", ragged);
  TablePtr table = without_blanks(value_of(read));
  require(table->schema()->HasDistinctFieldNames(), "two columns have one name, or none");
  return in_plain_form(table, layout);
}

TablePtr read_list(std::string_view text) {
  arrow::StringBuilder paths;
  for (bool is_first = true; !text.empty(); is_first = false) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size() - 1) + 1;
    std::string_view line = trimmed(std::exchange(text, text.substr(end)).substr(0, end));
    // As Windows copies a path.
    if (line.size() > 1 && line.starts_with('"') && line.ends_with('"'))
      line = line.substr(1, line.size() - 2);
    if (!line.empty() && !(is_first && is_heading_of_paths(line))) check(paths.Append(line));
  }
  return arrow::Table::Make(arrow::schema({arrow::field("path", arrow::utf8())}),
                            {value_of(paths.Finish())});
}

ColumnPtr typed(const ColumnPtr& column) {
  constexpr size_t kExactDigits = 15;
  arrow::StringBuilder values;
  bool has_long_integer = false;
  for (std::string_view text : texts_in(*column)) {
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

}  // namespace

bool is_json_lines(const DataFile& file) {
  return ending_of(file.name) == ".jsonl" || ending_of(file.name) == ".ndjson";
}

std::vector<std::string_view> texts_in(const arrow::ChunkedArray& column) {
  std::vector<std::string_view> texts;
  for (const auto& chunk : column.chunks()) {
    for (const auto text : static_cast<const arrow::StringArray&>(*chunk))
      texts.push_back(text.value_or(""));
  }
  return texts;
}

TablePtr read_text_table(const DataFile& file) {
  check_limit(Limit::kTensorBytes, file.stamp.bytes, "the file");
  const std::string whole = file.start(file.stamp.bytes);
  require(is_utf8(whole) && whole.find('\0') == whole.npos,
          "expected UTF-8 text; save the file in that encoding");
  // Only the ends' line breaks may go, since a tab there is a cell's.
  std::string_view text = whole;
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  require(!trimmed(text).empty(), "it is empty");
  if (is_json_lines(file)) return read_json_lines(trimmed(text));
  const bool is_list = ending_of(file.name) == ".txt" &&
                       trimmed(text).substr(0, trimmed(text).find('\n')).find('\t') == text.npos;
  return is_list ? read_list(trimmed(text)) : read_csv(text);
}

TablePtr join_tables(const std::vector<TablePtr>& parts) {
  return value_of(
      arrow::ConcatenateTables(parts, {true, arrow::Field::MergeOptions::Permissive()}));
}

TablePtr with_types(TablePtr texts) {
  for (int index = 0; index < texts->num_columns(); ++index) {
    const ColumnPtr column = typed(texts->column(index));
    texts =
        value_of(texts->SetColumn(index, texts->field(index)->WithType(column->type()), column));
  }
  return texts;
}

std::shared_ptr<Source> open_text_tables(const std::shared_ptr<Contents>& contents) {
  contents->format = "csv";
  const std::vector<DataFile>& files = contents->files;
  std::vector<TablePtr> parts;
  TablePtr all;
  for (const DataFile& file : files) {
    try {
      require(is_json_lines(file) == is_json_lines(files[0]),
              "the tables must have one format, but there is also {}", files[0].name);
      parts.push_back(read_text_table(file));
      if (&file == &files.back()) all = join_tables(parts);
    } catch (...) {
      rethrow_as_error(file.path.native());
    }
  }
  if (!is_json_lines(files[0])) all = with_types(all);
  contents->schema = all->schema();
  arrow::RecordBatchVector batches;
  std::vector<size_t> numbers;
  for (int64_t first = 0, number = 0; const TablePtr& part : parts) {
    for (auto& batch :
         value_of(arrow::TableBatchReader(all->Slice(first, part->num_rows())).ToRecordBatches())) {
      batches.push_back(std::move(batch));
      numbers.push_back(number);
    }
    first += part->num_rows();
    ++number;
  }
  return open_batches(contents, std::move(batches), std::move(numbers));
}

}  // namespace smalti::dataset
