#pragma once

#include <memory>

#include "dataset/page_bytes.h"
#include "dataset/parquet_file.h"

namespace parquet {
class ColumnChunkMetaData;
class ColumnDescriptor;
class Page;
}  // namespace parquet

namespace smalti::dataset {

struct RawPage {
  /// For its type, encoding and counts only.
  std::shared_ptr<parquet::Page> header;
  std::shared_ptr<PageBytes> bytes;
};

/// The pages of one column of one row group. Each has memory of its own, from `pool`.
class PageStream {
 public:
  PageStream(const ParquetFile& file, int row_group, int leaf, arrow::MemoryPool* pool);
  ~PageStream();

  const parquet::ColumnDescriptor& column() const { return column_; }

  /// Throws at the end.
  RawPage next() { return read_at(position_); }
  /// The first page once more.
  RawPage first() const;

 private:
  /// Moves `position` past the page.
  RawPage read_at(int64_t& position) const;

  const ParquetFile& file_;
  const parquet::ColumnDescriptor& column_;
  std::unique_ptr<parquet::ColumnChunkMetaData> chunk_;
  arrow::MemoryPool* pool_;
  int64_t start_;
  int64_t position_;
};

}  // namespace smalti::dataset
