#pragma once

#include <arrow/io/type_fwd.h>
#include <arrow/type_fwd.h>

#include <memory>
#include <vector>

#include "dataset/source.h"

namespace parquet {
class FileMetaData;
namespace arrow {
class FileReader;
}
}  // namespace parquet

namespace smalti::dataset {

/// One open Parquet file, for one thread. It starts no threads, and reads nothing ahead.
class ParquetFile {
 public:
  /// Throws if the file is no longer as it was when it was listed.
  explicit ParquetFile(const DataFile& file);
  ~ParquetFile();

  const parquet::FileMetaData& metadata() const;
  std::shared_ptr<arrow::Schema> schema() const;
  int row_groups() const;
  int64_t rows_in(int row_group) const;

  /// The numbers of the Parquet columns that make up `column`; none if the file lacks it.
  std::vector<int> leaves_of(const ColumnPath& column) const;

  /// Reads those columns of a row group in batches of a few megabytes.
  std::unique_ptr<arrow::RecordBatchReader> read(int row_group, const std::vector<int>& leaves);

  const std::shared_ptr<arrow::io::RandomAccessFile>& input() const { return input_; }
  int64_t size() const { return size_; }

 private:
  int64_t size_;
  std::shared_ptr<arrow::io::RandomAccessFile> input_;
  std::unique_ptr<parquet::arrow::FileReader> reader_;
};

}  // namespace smalti::dataset
