#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <memory>

#include "base/arithmetic.h"
#include "dataset/blobs/blob.h"
#include "dataset/storage/input.h"
#include "dataset/storage/storage.h"

namespace smalti::dataset {

constexpr int64_t kSmallPage = 2 << 20;
/// The body of a Parquet page, which is read only where it is asked for. A page may hold hundreds
/// of megabytes of images: work on the first can start at once, and other threads can read them.
///
/// One thread asks for views, while any may use the views that were given before.
class PageBytes {
 public:
  virtual ~PageBytes() = default;

  int64_t size() const { return size_; }
  /// These throw if the page is too short, or damaged.
  Blob view(int64_t offset, int64_t count) { return read(checked(offset, count)); }
  /// The blob may be deferred.
  Blob locate(int64_t offset, int64_t count) {
    return count < Blob::kLeastDeferred ? view(offset, count) : defer(checked(offset, count));
  }

  /// Follows the last value. A damaged length can end the values early, and so hide other damage.
  virtual void check_rest() {}

 protected:
  explicit PageBytes(int64_t size) : size_(size) {}

  /// A part of the page that is in memory.
  struct Piece {
    Range bytes;
    std::shared_ptr<arrow::Buffer> buffer;

    bool has(Range part) const {
      return buffer && part.begin >= bytes.begin && part.end <= bytes.end;
    }
    Blob view(Range part) const;
  };

  virtual Blob read(Range bytes) = 0;
  virtual Blob defer(Range bytes) { return read(bytes); }

 private:
  Range checked(int64_t offset, int64_t count) const;

  int64_t size_;
};

std::unique_ptr<PageBytes> page_in_memory(std::shared_ptr<arrow::Buffer> whole);

/// The bytes as they are stored. All that has been read is kept.
std::unique_ptr<PageBytes> kept_page(Input& input, Range stored, arrow::MemoryPool* pool);

/// The same, but never whole in memory. A local file must outlive the page's blobs.
std::unique_ptr<PageBytes> page_in_pieces(Input& input, const DataFile& file, Range stored,
                                          arrow::MemoryPool* pool);

/// The first `plain_size` of the stored bytes are as they are, and the others are Snappy's. It is
/// null if that has shrunk them much, since such a page is best unpacked whole.
std::unique_ptr<PageBytes> snappy_page(std::unique_ptr<PageBytes> stored, int64_t plain_size,
                                       arrow::MemoryPool* pool);

/// The same for Zstandard, where the page has `size` bytes in all. It is best read in order, and is
/// null if the stored bytes end with a checksum.
std::unique_ptr<PageBytes> zstd_page(std::unique_ptr<PageBytes> stored, int64_t plain_size,
                                     int64_t size, arrow::MemoryPool* pool);

}  // namespace smalti::dataset
