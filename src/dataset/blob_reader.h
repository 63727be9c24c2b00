#pragma once

#include <memory>

#include "dataset/parquet_file.h"
#include "dataset/source.h"

namespace parquet {
class ColumnChunkMetaData;
class ColumnDescriptor;
class Page;
}  // namespace parquet

namespace smalti::dataset {

/// Reads one row group's column of byte strings, a page at a time. Values point into their page and
/// keep it alive. Parquet's own readers would copy a dictionary page, and then each value again,
/// and with pyarrow's defaults that one page holds up to 1,024 images.
class BlobReader {
 public:
  BlobReader(const ParquetFile& file, int row_group, int leaf, arrow::MemoryPool* pool);
  ~BlobReader();

  /// A null has no owner.
  Cell next();
  /// Whether the next value is in the page that was read last.
  bool buffered() const { return page_ != nullptr; }

 private:
  struct Dictionary;
  struct Page;

  std::shared_ptr<parquet::Page> read_page(const std::shared_ptr<arrow::io::InputStream>& from);
  std::shared_ptr<Dictionary> parse_dictionary(std::shared_ptr<parquet::Page> raw);
  void load_page();
  Cell decode_value();

  const ParquetFile& file_;
  const parquet::ColumnDescriptor& column_;
  std::unique_ptr<parquet::ColumnChunkMetaData> chunk_;
  arrow::MemoryPool* pool_;
  int64_t start_;
  std::shared_ptr<arrow::io::InputStream> stream_;
  /// Weak, because writers give up on a large dictionary, and plain pages follow that do not need
  /// it. If one does after all, it is read again.
  std::weak_ptr<Dictionary> dictionary_;
  std::unique_ptr<Page> page_;
};

}  // namespace smalti::dataset
