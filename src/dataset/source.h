// What every layout of dataset offers. Images and ordinary columns are read apart, by cursors of
// their own, so that an image's bytes can be dropped as soon as it is decoded.
#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "dataset/listing.h"

namespace smalti::dataset {

/// One row's encoded image, or the reason why it has none.
struct Cell {
  std::span<const std::byte> bytes;
  /// Keeps `bytes` alive. Cells from one Parquet page share it.
  std::shared_ptr<const void> owner;
  std::string error;
};

/// A cursor may not be asked for rows past the end, nor outlive its source.
class ImageCursor {
 public:
  virtual ~ImageCursor() = default;
  /// Throws if the damage is to more than this row.
  virtual Cell next() = 0;
  /// Whether the next cell needs no more memory from the pool.
  virtual bool buffered() const = 0;
};

/// The same rows of several columns.
struct Columns {
  int64_t rows = 0;
  arrow::ArrayVector arrays;

  Columns slice(int64_t first, int64_t count) const;
};

class ColumnCursor {
 public:
  virtual ~ColumnCursor() = default;
  /// The next 1 to `max_rows` rows.
  virtual Columns next(int64_t max_rows) = 0;
};

/// The names that lead from a table through its structs to a column.
using ColumnPath = std::vector<std::string>;

class Source {
 public:
  virtual ~Source() = default;

  /// Such as "parquet".
  virtual std::string_view format() const = 0;
  virtual int64_t rows() const = 0;
  /// The file that holds a row, and the row's number there if it has others.
  virtual std::string place_of(int64_t row) const = 0;

  /// A file that has rows but not this column of the dataset's, if there is one.
  virtual const DataFile* file_without(const ColumnPath& /*column*/) const { return nullptr; }

  /// `column` leads to a binary column, or to a struct with one named "bytes". The cells' memory
  /// comes from `pool`.
  virtual std::unique_ptr<ImageCursor> read_images(const ColumnPath& column, int64_t first_row,
                                                   arrow::MemoryPool* pool) const = 0;
  virtual std::unique_ptr<ColumnCursor> read_columns(std::vector<ColumnPath> columns) const = 0;

  const arrow::Schema& schema() const { return *schema_; }
  const std::vector<DataFile>& files() const { return files_; }

 protected:
  explicit Source(std::vector<DataFile> files) : files_(std::move(files)) {}

  std::vector<DataFile> files_;
  std::shared_ptr<arrow::Schema> schema_;
};

std::shared_ptr<Source> open_parquet(std::vector<DataFile> files);
/// Has the columns `path` and `image`.
std::shared_ptr<Source> open_image_files(std::vector<DataFile> files);

Cell copy_to_cell(std::span<const std::byte> bytes, arrow::MemoryPool* pool);
/// A whole file as a cell.
Cell read_image_file(const std::filesystem::path& path, arrow::MemoryPool* pool);

}  // namespace smalti::dataset
