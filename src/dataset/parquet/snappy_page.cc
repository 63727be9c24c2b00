// Random access to a page of images under Snappy, which hardly shrinks them. Its writers compress
// blocks of 64 KiB each by itself, and such a block is mostly one literal. So stepping from tag to
// tag finds the blocks for a read or two an image, and any thread can then unpack a value's own.
#include <arrow/buffer.h>
#include <arrow/util/compression.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/fail.h"
#include "base/keyed_random.h"
#include "dataset/parquet/page_bytes.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/storage/varint.h"

namespace smalti::dataset {
namespace {

constexpr int64_t kSnappyBlock = 64 << 10;

std::shared_ptr<arrow::Buffer> unpacked(std::string_view elements, int64_t size,
                                        arrow::MemoryPool* pool) {
  std::string lead;
  append_varint(size, lead);
  const auto [stream, out] = new_blob(std::ssize(lead) + std::ssize(elements), pool);
  std::memcpy(out, lead.data(), lead.size());
  std::memcpy(out + lead.size(), elements.data(), elements.size());
  std::shared_ptr<arrow::Buffer> buffer = value_of(arrow::AllocateBuffer(size, pool));
  const auto codec = value_of(arrow::util::Codec::Create(arrow::Compression::SNAPPY));
  require(codec
              ->Decompress(stream.size(), reinterpret_cast<const uint8_t*>(out), size,
                           buffer->mutable_data())
              .ok(),
          "a page's Snappy data is damaged");
  return buffer;
}

class SnappyPage final : public PageBytes {
 public:
  SnappyPage(std::unique_ptr<PageBytes> stored, int64_t plain_size, int64_t first_tag, int64_t size,
             arrow::MemoryPool* pool)
      : PageBytes(size),
        stored_(std::move(stored)),
        plain_size_(plain_size),
        pool_(pool),
        tag_(first_tag),
        walked_(plain_size),
        blocks_{first_tag} {}

 private:
  /// Whole elements from the start of a block: where they are stored, and what they give.
  struct Cover {
    Range stored;
    Range bytes;
  };

  Blob read(Range bytes) override {
    if (bytes.end <= plain_size_ || bytes.size() == 0)
      return stored_->view(std::min(bytes.begin, plain_size_), bytes.size());
    if (!piece_.has(bytes)) {
      if (const int64_t at = in_literal(bytes); at >= 0) return stored_->view(at, bytes.size());
      // To the block's end, as the next small values lie there too.
      walk_to(std::min(plain_size_ + round_up(bytes.end - plain_size_, kSnappyBlock), size()));
      const auto [stored, given] = cover(bytes);
      piece_ = {given,
                unpacked(stored_->view(stored.begin, stored.size()).text(), given.size(), pool_)};
    }
    return piece_.view(bytes);
  }

  Blob defer(Range bytes) override {
    if (const int64_t at = in_literal(bytes); at >= 0) return stored_->locate(at, bytes.size());
    if (!has_blocks_) return read(bytes);
    const Cover found = cover(bytes);
    const Blob elements = stored_->locate(found.stored.begin, found.stored.size());
    const auto load = [elements, bytes, given = found.bytes, pool = pool_] {
      return by_itself(
          Piece{given, unpacked(loaded(elements).text(), given.size(), pool)}.view(bytes), pool);
    };
    return {.stamp = elements.stamp == 0
                         ? 0
                         : key_of({elements.stamp, static_cast<uint64_t>(bytes.begin)}),
            .load = load,
            .deferred_bytes = bytes.size()};
  }

  /// Where the bytes are stored as they are, or -1. It walks up to their end.
  int64_t in_literal(Range bytes) {
    require(bytes.begin >= plain_size_, "a page has a value among its levels");
    walk_to(bytes.end);
    const bool is_within =
        has_blocks_ && bytes.begin >= literal_.begin && bytes.end <= literal_.end;
    return is_within ? literal_stored_ + bytes.begin - literal_.begin : -1;
  }

  Cover cover(Range bytes) const {
    if (!has_blocks_) return {{blocks_.front(), stored_->size()}, {plain_size_, size()}};
    const int64_t first = (bytes.begin - plain_size_) / kSnappyBlock;
    const int64_t end = ceil_div(bytes.end - plain_size_, kSnappyBlock);
    return {
        {blocks_[first], end < std::ssize(blocks_) ? blocks_[end] : tag_},
        {plain_size_ + first * kSnappyBlock, std::min(plain_size_ + end * kSnappyBlock, walked_)}};
  }

  void walk_to(int64_t end) {
    while (has_blocks_ && walked_ < end) step();
  }

  /// A tag has the element's kind in its low two bits, and its length in the others.
  void step() {
    enum Tag { kLiteral, kShortCopy, kCopy, kFarCopy };
    const auto take = [&](int64_t count) {
      int64_t number = 0;
      std::memcpy(&number, stored_->view(std::exchange(tag_, tag_ + count), count).bytes.data(),
                  count);
      return number;
    };
    const int64_t tag = take(1);
    int64_t length = (tag >> 2) + 1;
    int64_t distance = 0;
    if ((tag & 3) == kLiteral) {
      if (length > 60) length = take(length - 60) + 1;
      literal_ = {walked_, walked_ + length};
      literal_stored_ = std::exchange(tag_, tag_ + length);
    } else if ((tag & 3) == kShortCopy) {
      length = (tag >> 2 & 7) + 4;
      distance = (tag >> 5) << 8 | take(1);
    } else {
      distance = take((tag & 3) == kCopy ? 2 : 4);
    }
    const int64_t in_block = (walked_ - plain_size_) % kSnappyBlock;
    walked_ += length;
    // The format allows other writers this, and the page is then unpacked whole.
    has_blocks_ = distance <= in_block && in_block + length <= kSnappyBlock;
    if (in_block + length == kSnappyBlock) blocks_.push_back(tag_);
  }

  const std::unique_ptr<PageBytes> stored_;
  const int64_t plain_size_;
  arrow::MemoryPool* pool_;
  /// Where the next tag is stored, and where its bytes will begin.
  int64_t tag_;
  int64_t walked_;
  /// The last literal's bytes, and where they are stored.
  Range literal_;
  int64_t literal_stored_ = 0;
  /// Where each block is stored.
  std::vector<int64_t> blocks_;
  bool has_blocks_ = true;
  Piece piece_;
};

}  // namespace

std::unique_ptr<PageBytes> snappy_page(std::unique_ptr<PageBytes> stored, int64_t plain_size,
                                       arrow::MemoryPool* pool) {
  constexpr int64_t kLongestSize = 5;
  if (plain_size == stored->size()) return stored;
  const Blob lead = stored->view(plain_size, std::min(kLongestSize, stored->size() - plain_size));
  std::string_view left = lead.text();
  const int64_t size = plain_size + take_varint(left);
  if (size - stored->size() > stored->size() / 8) return nullptr;
  const int64_t first_tag = plain_size + lead.size() - std::ssize(left);
  return std::make_unique<SnappyPage>(std::move(stored), plain_size, first_tag, size, pool);
}

}  // namespace smalti::dataset
