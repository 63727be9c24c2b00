#include "dataset/parquet/page_bytes.h"

#include <arrow/buffer.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/fail.h"
#include "dataset/storage/arrow_errors.h"

namespace smalti::dataset {
namespace {

/// Large enough to make system calls rare, and small enough to stay in cache.
constexpr int64_t kReadBytes = 128 << 10;
/// Read after a value: the next one's length, and small values whole.
constexpr int64_t kBytesBeyond = 4 << 10;
/// Snappy's densest element makes 64 bytes of 3.
constexpr int64_t kMaxExpansion = 22;

enum Element { kLiteral, kShortCopy, kCopy, kFarCopy };

}  // namespace

PageBytes::PageBytes(std::shared_ptr<arrow::Buffer> whole)
    : size_(whole->size()), bytes_(std::move(whole)), filled_(size_) {}

PageBytes::PageBytes(Input& file, Range stored, arrow::MemoryPool* pool)
    : size_(stored.size()), piece_pool_(pool), file_(&file), plain_(stored) {}

PageBytes::PageBytes(Input& file, Range stored, int64_t plain_size, arrow::MemoryPool* pool)
    : file_(&file),
      plain_{stored.begin, stored.begin + plain_size},
      window_(std::min(stored.size() - plain_size, kReadBytes)),
      in_file_{plain_.end, stored.end} {
  const int64_t unpacked = in_file_.size() > 0 ? take_unpacked_size() : 0;
  require(unpacked <= kMaxExpansion * stored.size(), "a page of {} bytes claims to unpack to {}",
          stored.size(), unpacked);
  size_ = plain_size + unpacked;
  bytes_ = value_of(arrow::AllocateBuffer(size_, pool));
}

Blob PageBytes::view(int64_t offset, int64_t count) {
  const int64_t end = offset + count;
  require(offset >= 0 && count >= 0 && end <= size_, "a page of {} bytes has a value ending at {}",
          size_, end);
  if (piece_pool_ != nullptr) {
    if (!bytes_ || offset < first_ || end > filled_) read_piece(offset, count);
  } else if (filled_ < std::min(end, plain_.size())) {
    const int64_t until = std::min(std::max(end, filled_ + kReadBytes), plain_.size());
    file_->read(plain_.begin + filled_, until - filled_, bytes_->mutable_data() + filled_);
    filled_ = until;
  }
  while (filled_ < end) unpack_element();
  return {.bytes = bytes_->span_as<std::byte>().subspan(offset - first_, count),
          .owner = bytes_,
          .is_alone = count >= bytes_->size() / 4 * 3};
}

void PageBytes::read_piece(int64_t offset, int64_t count) {
  first_ = offset;
  filled_ = std::min(offset + count + kBytesBeyond, size_);
  bytes_ = value_of(arrow::AllocateBuffer(filled_ - first_, piece_pool_));
  file_->read(plain_.begin + first_, filled_ - first_, bytes_->mutable_data());
}

void PageBytes::take_packed(uint8_t* out, int64_t count) {
  while (count > 0) {
    if (in_window_.empty()) {
      const int64_t refill = std::min(in_file_.size(), std::ssize(window_));
      require(refill > 0, "a page's Snappy data ends early");
      file_->read(std::exchange(in_file_.begin, in_file_.begin + refill), refill, window_.data());
      in_window_ = std::span(window_).first(refill);
    }
    const int64_t part = std::min(count, std::ssize(in_window_));
    out = std::copy_n(in_window_.data(), part, out);
    in_window_ = in_window_.subspan(part);
    count -= part;
  }
}

int64_t PageBytes::take_number(int bytes) {
  std::array<uint8_t, 4> digits{};
  take_packed(digits.data(), bytes);
  return digits[0] | digits[1] << 8 | digits[2] << 16 | int64_t{digits[3]} << 24;
}

int64_t PageBytes::take_unpacked_size() {
  int64_t size = 0;
  for (int shift = 0; shift < 32; shift += 7) {
    const int64_t digit = take_number(1);
    size |= (digit & 0x7F) << shift;
    if (digit < 0x80) return size;
  }
  fail("a page's Snappy data does not start with its size");
}

/// An element's first byte has its kind in the low two bits, and its length in the others.
void PageBytes::unpack_element() {
  const auto tag = static_cast<int>(take_number(1));
  const int kind = tag & 3;
  int64_t length = (tag >> 2) + 1;
  int64_t distance = 0;
  if (kind == kLiteral) {
    if (length > 60) length = take_number(static_cast<int>(length) - 60) + 1;
  } else if (kind == kShortCopy) {
    length = (tag >> 2 & 7) + 4;
    distance = (tag >> 5) << 8 | take_number(1);
  } else {
    distance = take_number(kind == kCopy ? 2 : 4);
  }
  require(length <= size() - filled_ &&
              (kind == kLiteral || (distance > 0 && distance <= filled_ - plain_.size())),
          "a page's Snappy data is damaged at byte {}", filled_);

  uint8_t* out = bytes_->mutable_data() + filled_;
  if (kind == kLiteral) {
    take_packed(out, length);
  } else {
    // A copy may overlap its own source, and so repeat it.
    for (int64_t i = 0; i < length; ++i) out[i] = out[i - distance];
  }
  filled_ += length;
}

}  // namespace smalti::dataset
