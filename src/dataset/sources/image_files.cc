// A dataset with one file for each row.
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/type.h>

#include "base/fail.h"
#include "dataset/cells/array_cells.h"
#include "dataset/source.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/text.h"

namespace smalti::dataset {
namespace {

class FileCursor final : public CellCursor {
 public:
  FileCursor(std::span<const DataFile> files, arrow::MemoryPool* pool)
      : files_(files), pool_(pool) {}

  Cell at(int64_t row) override { return read_file(files_[row], pool_); }

 private:
  std::span<const DataFile> files_;
  arrow::MemoryPool* pool_;
};

class NameCursor final : public ColumnCursor {
 public:
  NameCursor(std::span<const DataFile> files, std::span<const int64_t> labels,
             std::vector<ColumnPath> columns)
      : files_(files), labels_(labels), columns_(std::move(columns)) {}

  Columns at(int64_t row, int64_t max_rows) override {
    Columns result{std::min(std::ssize(files_) - row, max_rows)};
    for (const ColumnPath& column : columns_) {
      if (column.front() == "label") {
        arrow::Int64Builder labels(arrow::system_memory_pool());
        check(labels.AppendValues(&labels_[row], result.rows));
        result.arrays.push_back(value_of(labels.Finish()));
      } else {
        arrow::StringBuilder paths(arrow::system_memory_pool());
        for (const DataFile& file : files_.subspan(row, result.rows)) {
          check(paths.Append(to_utf8(file.name)));
        }
        result.arrays.push_back(value_of(paths.Finish()));
      }
    }
    return result;
  }

 private:
  std::span<const DataFile> files_;
  std::span<const int64_t> labels_;
  std::vector<ColumnPath> columns_;
};

class ImageFiles final : public Source {
 public:
  ImageFiles(std::shared_ptr<const Contents> contents, std::vector<int64_t> labels)
      : Source(std::move(contents)), labels_(std::move(labels)) {}

  std::string place_of(int64_t row) const override { return files()[row].path; }

  std::unique_ptr<CellCursor> read_cells(const ColumnPath& column,
                                         arrow::MemoryPool* pool) const override {
    if (column.front() == "label") return array_cells(*this, column, pool);
    return std::make_unique<FileCursor>(files(), pool);
  }

  std::unique_ptr<ColumnCursor> read_columns(std::vector<ColumnPath> columns) const override {
    for (const ColumnPath& column : columns) {
      if (column.front() == "image") {
        fail<UnsupportedError>(
            R"(of image files, only the columns "path" and "label" can be kept)");
      }
    }
    return std::make_unique<NameCursor>(files(), labels_, std::move(columns));
  }

 private:
  std::vector<int64_t> labels_;
};

}  // namespace

std::shared_ptr<Source> open_image_files(const std::shared_ptr<Contents>& contents,
                                         std::vector<int64_t> labels,
                                         std::vector<std::string> classes) {
  contents->format = "images";
  contents->rows = std::ssize(contents->files);
  for (const DataFile& file : contents->files) {
    contents->bytes += static_cast<double>(file.stamp.bytes);
  }
  arrow::FieldVector fields = {arrow::field("path", arrow::utf8(), false),
                               arrow::field("image", arrow::binary(), false)};
  contents->declared = {{"image", "uint8", Shape{kAnySize, kAnySize, 3}, "image", false}};
  if (!labels.empty()) {
    fields.push_back(arrow::field("label", arrow::int64(), false));
    contents->declared.push_back(
        {.name = "label", .dtype = "int64", .nullable = false, .classes = std::move(classes)});
  }
  contents->schema = arrow::schema(std::move(fields));
  return std::make_shared<ImageFiles>(contents, std::move(labels));
}

}  // namespace smalti::dataset
