#include "dataset/parquet/page_bytes.h"

#include <arrow/buffer.h>

#include <algorithm>

#include "base/fail.h"
#include "dataset/blobs/file_blobs.h"
#include "dataset/storage/arrow_errors.h"

namespace smalti::dataset {
namespace {

class PageInMemory final : public PageBytes {
 public:
  explicit PageInMemory(std::shared_ptr<arrow::Buffer> whole)
      : PageBytes(whole->size()), whole_{{0, size()}, std::move(whole)} {}

 private:
  Blob read(Range bytes) override { return whole_.view(bytes); }

  Piece whole_;
};

class KeptPage final : public PageBytes {
 public:
  KeptPage(Input& input, Range stored, arrow::MemoryPool* pool)
      : PageBytes(stored.size()),
        input_(input),
        start_(stored.begin),
        filled_{{}, value_of(arrow::AllocateBuffer(size(), pool))} {}

 private:
  Blob read(Range bytes) override {
    // Large enough to make system calls rare, and small enough to stay in cache.
    constexpr int64_t kReadBytes = 128 << 10;
    if (int64_t& end = filled_.bytes.end; end < bytes.end) {
      const int64_t until = std::min(std::max(bytes.end, end + kReadBytes), size());
      input_.read(start_ + end, until - end, filled_.buffer->mutable_data() + end);
      end = until;
    }
    return filled_.view(bytes);
  }

  Input& input_;
  int64_t start_;
  Piece filled_;
};

class PageInPieces final : public PageBytes {
 public:
  PageInPieces(Input& input, const DataFile& file, Range stored, arrow::MemoryPool* pool)
      : PageBytes(stored.size()), input_(input), file_(file), start_(stored.begin), pool_(pool) {}

 private:
  Blob read(Range bytes) override {
    // Read after a value: the next one's length, and small values whole.
    constexpr int64_t kBytesBeyond = 4 << 10;
    if (!piece_.has(bytes)) {
      const Range wanted = {bytes.begin, std::min(bytes.end + kBytesBeyond, size())};
      const std::shared_ptr<arrow::Buffer> buffer =
          value_of(arrow::AllocateBuffer(wanted.size(), pool_));
      input_.read(start_ + wanted.begin, wanted.size(), buffer->mutable_data());
      piece_ = {wanted, buffer};
    }
    return piece_.view(bytes);
  }

  /// From afar, the bytes are on their way already.
  Blob defer(Range bytes) override {
    if (!file_.is_local()) return read(bytes);
    return part_blob(file_, {start_ + bytes.begin, start_ + bytes.end}, pool_);
  }

  Input& input_;
  const DataFile& file_;
  int64_t start_;
  arrow::MemoryPool* pool_;
  Piece piece_;
};

}  // namespace

Blob PageBytes::Piece::view(Range part) const {
  return {.bytes = buffer->span_as<std::byte>().subspan(part.begin - bytes.begin, part.size()),
          .owner = buffer,
          .is_alone = part.size() >= buffer->size() / 4 * 3,
          .is_among_neighbours = buffer->size() <= kSmallPage};
}

Range PageBytes::checked(int64_t offset, int64_t count) const {
  require(offset >= 0 && count >= 0 && offset + count <= size_,
          "a page of {} bytes has a value ending at {}", size_, offset + count);
  return {offset, offset + count};
}

std::unique_ptr<PageBytes> page_in_memory(std::shared_ptr<arrow::Buffer> whole) {
  return std::make_unique<PageInMemory>(std::move(whole));
}

std::unique_ptr<PageBytes> kept_page(Input& input, Range stored, arrow::MemoryPool* pool) {
  return std::make_unique<KeptPage>(input, stored, pool);
}

std::unique_ptr<PageBytes> page_in_pieces(Input& input, const DataFile& file, Range stored,
                                          arrow::MemoryPool* pool) {
  return std::make_unique<PageInPieces>(input, file, stored, pool);
}

}  // namespace smalti::dataset
