#pragma once

#include <map>
#include <memory>
#include <optional>

#include "dataset/parquet/page_bytes.h"
#include "dataset/parquet/parquet_file.h"

namespace parquet {
class ColumnChunkMetaData;
class ColumnDescriptor;
class Page;
}  // namespace parquet

namespace smalti::dataset {

/// A page whose body is still in the file.
struct RawPage {
  /// For its type, encoding and counts only.
  std::shared_ptr<parquet::Page> header;
  int64_t start = 0;
  Range body;
  int64_t unpacked_size = 0;
  bool has_checksum = false;
};

/// The pages of one column of one row group. Each has memory of its own, from `pool`.
class PageStream {
 public:
  PageStream(const ParquetFile& file, int row_group, int leaf, arrow::MemoryPool* pool);
  ~PageStream();

  const parquet::ColumnDescriptor& column() const { return column_; }

  /// Throws at the end.
  RawPage next();
  /// The first page once more.
  RawPage first() { return read_page(start_, /*unpack=*/false); }
  /// It must not outlive the stream, though its views may.
  std::unique_ptr<PageBytes> body_of(const RawPage& page);

  /// If the file has an index of its pages, moves on to the page with `row` and returns that
  /// page's first row. Otherwise it returns `next_row`, where the stream stands.
  int64_t jump_towards(int64_t row, int64_t next_row);

 private:
  /// If it is to `unpack`, the header has the body too.
  RawPage read_page(int64_t position, bool unpack);
  std::shared_ptr<arrow::Buffer> unpacked(const RawPage& page);
  void unpack_from(const RawPage& page);

  const ParquetFile& file_;
  const int row_group_;
  const int leaf_;
  const parquet::ColumnDescriptor& column_;
  std::unique_ptr<parquet::ColumnChunkMetaData> chunk_;
  arrow::MemoryPool* pool_;
  int64_t start_;
  int64_t position_;
  Input input_;
  std::optional<std::vector<PagePlace>> index_;
  /// Where the last page that was unpacked ends, and how many bytes led up to there without a gap.
  int64_t unpacked_end_ = 0;
  int64_t bytes_in_order_ = 0;
  /// By their starts.
  std::map<int64_t, std::shared_ptr<arrow::Buffer>> unpacked_ahead_;
};

}  // namespace smalti::dataset
