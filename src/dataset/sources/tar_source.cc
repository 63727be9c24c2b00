// WebDataset: tar archives in which adjacent files that share a name, up to its first dot, are one
// row. The rest of each name is its column.
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/type.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "base/blocking.h"
#include "base/fail.h"
#include "base/limits.h"
#include "dataset/cells/array_cells.h"
#include "dataset/opening/listing.h"
#include "dataset/source.h"
#include "dataset/sources/tar_file.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/text.h"

namespace smalti::dataset {
namespace {

constexpr const char* kKey = "__key__";

struct Sample {
  std::string key;
  std::vector<std::pair<std::string, Range>> members;

  const Range* find(const std::string& column) const {
    const auto found = std::ranges::find(members, column, &decltype(members)::value_type::first);
    return found == members.end() ? nullptr : &found->second;
  }
};

std::vector<Sample> samples_in(const DataFile& file) {
  std::vector<Sample> samples;
  std::set<std::string> columns;
  TarFile(file).list([&](const std::string& name, Range bytes) {
    const std::string top = name.substr(0, name.find('/'));
    const size_t base = name.rfind('/') + 1;
    const size_t dot = name.find('.', base);
    if (dot == std::string::npos || dot == base || (top.starts_with("__") && top.ends_with("__"))) {
      return;
    }
    if (samples.empty() || samples.back().key != name.substr(0, dot)) {
      samples.push_back({name.substr(0, dot)});
      columns = {kKey};
    }
    const std::string column = to_utf8(lower_case(name.substr(dot + 1)));
    require(columns.insert(column).second, "sample \"{}\" has two files for \"{}\"",
            samples.back().key, column);
    samples.back().members.emplace_back(column, bytes);
  });
  return samples;
}

std::shared_ptr<arrow::DataType> type_of(const std::string& column) {
  const std::string last = column.substr(column.rfind('.') + 1);
  if (last == "cls" || last == "cls2" || last == "index" || last == "id") return arrow::int64();
  const bool is_text = last == "txt" || last == "text" || last == "json" || last == "transcript";
  return is_text ? arrow::utf8() : arrow::binary();
}

class TarSource;

class TarCells final : public CellCursor {
 public:
  TarCells(const TarSource& source, std::string column, arrow::MemoryPool* pool)
      : source_(source), column_(std::move(column)), pool_(pool) {}

  Cell at(int64_t row) override;

 private:
  const TarSource& source_;
  std::string column_;
  arrow::MemoryPool* pool_;
  int64_t block_ = -1;
  std::optional<TarFile> file_;
};

class TarColumns final : public ColumnCursor {
 public:
  TarColumns(const TarSource& source, std::vector<ColumnPath> columns)
      : source_(source), columns_(std::move(columns)) {
    for (const ColumnPath& column : columns_) {
      cells_.push_back(
          std::make_unique<TarCells>(source, column.front(), arrow::system_memory_pool()));
    }
  }

  Columns at(int64_t row, int64_t max_rows) override;

 private:
  std::shared_ptr<arrow::Array> read(size_t column, Range rows);

  const TarSource& source_;
  std::vector<ColumnPath> columns_;
  std::vector<std::unique_ptr<TarCells>> cells_;
};

class TarSource final : public Source {
 public:
  explicit TarSource(const std::shared_ptr<Contents>& contents) : Source(contents) {
    std::vector<std::vector<Sample>> found(files().size());
    const int threads = contents->is_remote() ? kRemoteRequests : 1;
    for_each_blocking(std::ssize(found), threads, [&](int64_t index) {
      try {
        found[index] = samples_in(files()[index]);
      } catch (...) {
        rethrow_as_error(files()[index].path.native());
      }
    });
    std::map<std::string, int64_t> counts;
    for (std::vector<Sample>& samples : found) {
      contents->blocks.push_back({contents->rows, contents->rows + std::ssize(samples)});
      contents->rows = contents->blocks.back().end;
      for (Sample& sample : samples) {
        for (const auto& [column, bytes] : sample.members) {
          ++counts[column];
          contents->bytes += static_cast<double>(bytes.size());
        }
        samples_.push_back(std::move(sample));
      }
    }
    arrow::FieldVector fields = {arrow::field(kKey, arrow::utf8(), false)};
    for (const auto& [column, count] : counts) {
      const bool nullable = count < contents->rows;
      fields.push_back(arrow::field(column, type_of(column), nullable));
      if (!has_image_extension("a." + column)) continue;
      contents->declared.push_back(
          {column, "uint8", Shape{kAnySize, kAnySize, 3}, "image", nullable});
    }
    contents->schema = arrow::schema(std::move(fields));
  }

  const Sample& sample(int64_t row) const { return samples_[row]; }

  std::string place_of(int64_t row) const override {
    const int64_t block = contents().block_of(row);
    return fmt::format("{}, row {} (\"{}\")", files()[block].path.native(),
                       row - contents().blocks[block].begin, samples_[row].key);
  }

  std::unique_ptr<CellCursor> read_cells(const ColumnPath& column,
                                         arrow::MemoryPool* pool) const override {
    if (type_of(column.front())->id() == arrow::Type::INT64)
      return array_cells(*this, column, pool);
    return std::make_unique<TarCells>(*this, column.front(), pool);
  }

  std::unique_ptr<ColumnCursor> read_columns(std::vector<ColumnPath> columns) const override {
    return std::make_unique<TarColumns>(*this, std::move(columns));
  }

 private:
  std::vector<Sample> samples_;
};

Cell TarCells::at(int64_t row) {
  const Sample& sample = source_.sample(row);
  if (column_ == kKey) return copy_to_cell(std::as_bytes(std::span(sample.key)), pool_);
  const Range* bytes = sample.find(column_);
  if (bytes == nullptr) return Cell::null();
  try {
    if (const int64_t block = source_.contents().block_of(row); block != block_) {
      file_.emplace(source_.files()[block]);
      block_ = block;
    }
    check_limit(Limit::kTensorBytes, bytes->size(), "the file");
    const auto [cell, out] = new_cell(bytes->size(), pool_);
    file_->read(*bytes, out);
    return cell;
  } catch (...) {
    rethrow_as_error(fmt::format("{}, column \"{}\"", source_.place_of(row), column_));
  }
}

Columns TarColumns::at(int64_t row, int64_t max_rows) {
  constexpr int64_t kMostRows = 256;
  Columns result{std::min({max_rows, kMostRows, source_.rows() - row})};
  for (size_t column = 0; column < columns_.size(); ++column) {
    result.arrays.push_back(read(column, {row, row + result.rows}));
  }
  return result;
}

std::shared_ptr<arrow::Array> TarColumns::read(size_t column, Range rows) {
  const std::string& name = columns_[column].front();
  const arrow::Type::type type = source_.schema().GetFieldByName(name)->type()->id();
  arrow::Int64Builder numbers(arrow::system_memory_pool());
  arrow::StringBuilder texts(arrow::system_memory_pool());
  arrow::BinaryBuilder blobs(arrow::system_memory_pool());
  arrow::ArrayBuilder& values = type == arrow::Type::INT64
                                    ? static_cast<arrow::ArrayBuilder&>(numbers)
                                : type == arrow::Type::STRING ? texts
                                                              : blobs;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const Cell cell = cells_[column]->at(row);
    if (cell.is_null) {
      check(values.AppendNull());
    } else if (type == arrow::Type::INT64) {
      const std::string_view text = trimmed(cell.text());
      int64_t number = 0;
      const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
      if (error != std::errc() || end != text.end()) {
        fail("{}, column \"{}\": expected a whole number, but got \"{}\"", source_.place_of(row),
             name, text.substr(0, 40));
      }
      check(numbers.Append(number));
    } else {
      check(type == arrow::Type::STRING ? texts.Append(to_utf8(cell.text()))
                                        : blobs.Append(cell.text()));
    }
  }
  return value_of(values.Finish());
}

}  // namespace

std::shared_ptr<Source> open_tars(const std::shared_ptr<Contents>& contents) {
  contents->format = "webdataset";
  return std::make_shared<TarSource>(contents);
}

}  // namespace smalti::dataset
