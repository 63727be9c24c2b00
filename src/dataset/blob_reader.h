#pragma once

#include <memory>

#include "dataset/page_stream.h"
#include "dataset/source.h"

namespace smalti::dataset {

/// Reads one row group's column of byte strings. Values point into their page and keep it alive.
/// Parquet's own readers would copy a dictionary page, and then each value again, and with
/// pyarrow's defaults that one page holds up to 1,024 images.
class BlobReader {
 public:
  BlobReader(const ParquetFile& file, int row_group, int leaf, arrow::MemoryPool* pool);
  ~BlobReader();

  /// A null has no owner.
  Cell next();
  /// Whether the next value lies in a page that has its memory already.
  bool buffered() const { return page_ != nullptr; }

 private:
  class Dictionary;
  struct DataPage;

  void load_page();
  Cell decode_value();

  PageStream pages_;
  arrow::MemoryPool* pool_;
  /// Weak, because writers give up on a large dictionary, and plain pages follow that do not need
  /// it. If one does after all, it is read again.
  std::weak_ptr<Dictionary> dictionary_;
  std::unique_ptr<DataPage> page_;
};

}  // namespace smalti::dataset
