// A dataset with one file for each row.
#include <arrow/array/builder_binary.h>
#include <arrow/type.h>

#include "base/fail.h"
#include "dataset/arrow_errors.h"
#include "dataset/source.h"
#include "dataset/text.h"

namespace smalti::dataset {
namespace {

class FileCursor final : public ImageCursor {
 public:
  FileCursor(const DataFile* next, arrow::MemoryPool* pool) : next_(next), pool_(pool) {}

  Cell next() override { return read_image_file((next_++)->path, pool_); }
  bool buffered() const override { return false; }

 private:
  const DataFile* next_;
  arrow::MemoryPool* pool_;
};

class PathCursor final : public ColumnCursor {
 public:
  PathCursor(std::span<const DataFile> files, size_t copies) : left_(files), copies_(copies) {}

  Columns next(int64_t max_rows) override {
    const size_t count = std::min(left_.size(), static_cast<size_t>(max_rows));
    arrow::StringBuilder paths(arrow::system_memory_pool());
    for (const DataFile& file : left_.first(count)) check(paths.Append(to_utf8(file.name)));
    left_ = left_.subspan(count);
    return {static_cast<int64_t>(count), arrow::ArrayVector(copies_, value_of(paths.Finish()))};
  }

 private:
  std::span<const DataFile> left_;
  size_t copies_;
};

class ImageFiles final : public Source {
 public:
  explicit ImageFiles(std::vector<DataFile> files) : Source(std::move(files)) {
    schema_ = arrow::schema(
        {arrow::field("path", arrow::utf8()), arrow::field("image", arrow::binary())});
  }

  std::string_view format() const override { return "images"; }
  int64_t rows() const override { return std::ssize(files_); }
  std::string place_of(int64_t row) const override { return files_[row].path; }

  std::unique_ptr<ImageCursor> read_images(const ColumnPath& /*column*/, int64_t first_row,
                                           arrow::MemoryPool* pool) const override {
    return std::make_unique<FileCursor>(files_.data() + first_row, pool);
  }

  std::unique_ptr<ColumnCursor> read_columns(std::vector<ColumnPath> columns) const override {
    for (const ColumnPath& column : columns) {
      if (column.front() != "path") {
        fail<UnsupportedError>("of image files, only the column \"path\" can be kept");
      }
    }
    return std::make_unique<PathCursor>(files_, columns.size());
  }
};

}  // namespace

std::shared_ptr<Source> open_image_files(std::vector<DataFile> files) {
  return std::make_shared<ImageFiles>(std::move(files));
}

}  // namespace smalti::dataset
