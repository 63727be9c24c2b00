#pragma once

#include <arrow/io/type_fwd.h>
#include <arrow/type_fwd.h>

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/arithmetic.h"

namespace smalti::dataset {

/// The body of a Parquet page, which is read and unpacked only as far as it has been asked for.
/// A page may hold hundreds of megabytes of images: work on the first can start at once, and the
/// packed bytes are never all in memory. Snappy's library cannot stream, so it is unpacked here.
///
/// One thread asks for views, while any may use the views that were given before.
class PageBytes {
 public:
  /// A page that is in memory already.
  explicit PageBytes(std::shared_ptr<arrow::Buffer> whole);
  /// The first `plain_size` of the `stored` bytes are as they are, and any others are Snappy's.
  PageBytes(std::shared_ptr<arrow::io::RandomAccessFile> file, Range stored, int64_t plain_size,
            arrow::MemoryPool* pool);

  int64_t size() const;
  /// Valid for as long as this object is. Throws if the page is too short, or damaged.
  std::span<const uint8_t> view(int64_t offset, int64_t count);

 private:
  void read_file(int64_t offset, int64_t count, uint8_t* out) const;
  void take_packed(uint8_t* out, int64_t count);
  /// A little-endian number of up to four bytes.
  int64_t take_number(int bytes);
  int64_t take_unpacked_size();
  void unpack_element();

  std::shared_ptr<arrow::Buffer> bytes_;
  int64_t filled_ = 0;

  std::shared_ptr<arrow::io::RandomAccessFile> file_;
  Range plain_;
  /// The packed bytes that are left: some in the window, and the rest in the file.
  std::vector<uint8_t> window_;
  std::span<const uint8_t> in_window_;
  Range in_file_;
};

}  // namespace smalti::dataset
