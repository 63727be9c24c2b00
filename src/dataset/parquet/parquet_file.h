#pragma once

#include <arrow/io/type_fwd.h>
#include <arrow/type_fwd.h>

#include <memory>
#include <vector>

#include "dataset/source.h"

namespace parquet::arrow {
class FileReader;
}

namespace smalti::dataset {

struct PagePlace {
  int64_t offset;
  int64_t first_row;
};

/// One open Parquet file, for one thread.
class ParquetFile {
 public:
  /// Reads the footer, unless the file has it at hand. The file must outlive this.
  explicit ParquetFile(const DataFile& file);
  ~ParquetFile();

  const std::shared_ptr<parquet::FileMetaData>& metadata() const { return footer_; }
  std::shared_ptr<arrow::Schema> schema() const;
  int row_groups() const;
  int64_t rows_in(int row_group) const;

  /// The numbers of the Parquet columns that make up `column`; none if the file lacks it.
  std::vector<int> leaves_of(const ColumnPath& column) const;

  /// From the page index. There are none if the file lacks one.
  std::vector<PagePlace> pages_of(int row_group, int leaf) const;
  /// From the statistics.
  Bounds bounds_of(int row_group, int leaf, const std::shared_ptr<arrow::DataType>& type) const;

  /// Reads those columns of a row group in batches of a few megabytes.
  std::unique_ptr<arrow::RecordBatchReader> read(int row_group, const std::vector<int>& leaves);

  std::shared_ptr<arrow::Table> read_all();

  const std::shared_ptr<arrow::io::RandomAccessFile>& input() const { return input_; }
  const DataFile& listed() const { return listed_; }
  int64_t size() const { return listed_.stamp.bytes; }
  bool is_remote() const { return listed_.remote != nullptr; }

 private:
  const DataFile& listed_;
  std::shared_ptr<parquet::FileMetaData> footer_;
  std::shared_ptr<arrow::io::RandomAccessFile> input_;
  std::unique_ptr<parquet::arrow::FileReader> reader_;
};

}  // namespace smalti::dataset
