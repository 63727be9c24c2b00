#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/arithmetic.h"
#include "dataset/blobs/blob.h"
#include "dataset/storage/input.h"

namespace smalti::dataset {

/// The body of a Parquet page, which is read and unpacked only as far as it has been asked for.
/// A page may hold hundreds of megabytes of images: work on the first can start at once, and the
/// packed bytes are never all in memory. Snappy's library cannot stream, so pages that it has
/// hardly shrunk are unpacked here.
///
/// One thread asks for views, while any may use the views that were given before.
class PageBytes {
 public:
  /// A page that is in memory already.
  explicit PageBytes(std::shared_ptr<arrow::Buffer> whole);
  /// An uncompressed page, which is never whole in memory: only what is viewed is read.
  PageBytes(Input& file, Range stored, arrow::MemoryPool* pool);
  /// The first `plain_size` of the `stored` bytes are as they are, and any others are Snappy's.
  PageBytes(Input& file, Range stored, int64_t plain_size, arrow::MemoryPool* pool);

  int64_t size() const { return size_; }
  /// Throws if the page is too short, or damaged.
  Blob view(int64_t offset, int64_t count);

 private:
  void read_piece(int64_t offset, int64_t count);
  void take_packed(uint8_t* out, int64_t count);
  /// A little-endian number of up to four bytes.
  int64_t take_number(int bytes);
  int64_t take_unpacked_size();
  void unpack_element();

  int64_t size_ = 0;
  /// Has the page from `first_` to `filled_`.
  std::shared_ptr<arrow::Buffer> bytes_;
  int64_t first_ = 0;
  int64_t filled_ = 0;
  /// Set if the page is read in pieces.
  arrow::MemoryPool* piece_pool_ = nullptr;

  Input* file_ = nullptr;
  Range plain_;
  /// The packed bytes that are left: some in the window, and the rest in the file.
  std::vector<uint8_t> window_;
  std::span<const uint8_t> in_window_;
  Range in_file_;
};

}  // namespace smalti::dataset
