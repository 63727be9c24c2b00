#pragma once

#include <map>
#include <memory>

#include "dataset/parquet/page_stream.h"

namespace smalti::dataset {

/// For a file's pages, by their place in it: where their plain values start, as far as those have
/// been skipped. A shuffle visits a page many times, and finding a value costs a read for each
/// one before it.
using ValueStarts = std::map<int64_t, std::vector<uint32_t>>;

/// Reads one row group's column of byte strings. Values point into their page and keep it alive.
/// Parquet's own readers would copy a dictionary page, and then each value again, and with
/// pyarrow's defaults that one page holds up to 1,024 images.
class BlobReader {
 public:
  BlobReader(const ParquetFile& file, int row_group, int leaf, ValueStarts& starts,
             arrow::MemoryPool* pool);
  ~BlobReader();

  /// The first row that can still be read.
  int64_t row() const { return row_; }
  /// Pages before the row's own are not read. The blob may be deferred.
  Blob at(int64_t row);

 private:
  class Dictionary;
  struct DataPage;

  void find_page(int64_t row);
  void load_page(const RawPage& raw);
  Blob take_value(bool wanted);
  Blob plain_value(int64_t index);

  PageStream pages_;
  ValueStarts& starts_;
  arrow::MemoryPool* pool_;
  int64_t row_ = 0;
  /// Writers give up on a large dictionary, and plain pages follow, which drop it.
  std::unique_ptr<Dictionary> dictionary_;
  std::unique_ptr<DataPage> page_;
};

}  // namespace smalti::dataset
