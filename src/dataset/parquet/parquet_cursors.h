// Reading a dataset of Parquet files, whose schemas may differ as far as Arrow can unify them.
#pragma once

#include <map>

#include "dataset/parquet/parquet_file.h"

namespace smalti::dataset {

struct ParquetLayout {
  struct RowGroup {
    size_t file;
    int index;
    /// The number of its first row in its file.
    int64_t first_in_file;
  };

  std::shared_ptr<const Contents> contents;
  /// One for each block.
  std::vector<RowGroup> groups;
  /// By column, a value for each file.
  std::map<ColumnPath, std::shared_ptr<arrow::Array>> partitions;

  std::string place_of(int64_t row) const;
};

/// For a column of bytes, of structs with "bytes" and "path", or of paths.
std::unique_ptr<BlobCursor> parquet_blobs(const ParquetLayout& layout, const ColumnPath& column,
                                          arrow::MemoryPool* pool);
std::unique_ptr<ColumnCursor> parquet_columns(const ParquetLayout& layout,
                                              std::vector<ColumnPath> columns);

}  // namespace smalti::dataset
