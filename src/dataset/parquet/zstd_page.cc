// A large page of images under Zstandard, unpacked as a stream: each value goes straight to memory
// of its own, and the page is never whole in memory.
#include <arrow/buffer.h>
#include <arrow/util/compression.h>

#include <algorithm>

#include "base/fail.h"
#include "dataset/parquet/page_bytes.h"
#include "dataset/storage/arrow_errors.h"

namespace smalti::dataset {
namespace {

class ZstdPage final : public PageBytes {
 public:
  ZstdPage(std::unique_ptr<PageBytes> stored, int64_t plain_size, int64_t size,
           arrow::MemoryPool* pool)
      : PageBytes(size), stored_(std::move(stored)), plain_size_(plain_size), pool_(pool) {
    restart();
  }

  void check_rest() override { read({size() - 1, size()}); }

 private:
  /// Small enough to stay in cache.
  static constexpr int64_t kStep = 128 << 10;

  Blob read(Range bytes) override {
    if (bytes.end <= plain_size_ || bytes.size() == 0)
      return stored_->view(std::min(bytes.begin, plain_size_), bytes.size());
    require(bytes.begin >= plain_size_, "a page has a value among its levels");
    if (bytes.begin < piece_.bytes.begin) {
      // An image repeats, as may many more.
      restart();
      move_to({plain_size_, size()});
    }
    while (bytes.begin > piece_.bytes.end)
      move_to({piece_.bytes.end, std::min(piece_.bytes.end + kStep, bytes.begin)});
    if (!piece_.has(bytes)) move_to(bytes);
    return piece_.view(bytes);
  }

  void restart() {
    stream_ = value_of(
        value_of(arrow::util::Codec::Create(arrow::Compression::ZSTD))->MakeDecompressor());
    taken_ = plain_size_;
    input_ = {};
    piece_ = {{plain_size_, plain_size_}, nullptr};
  }

  /// The new piece starts within the last, or at its end.
  void move_to(Range bytes) {
    const std::shared_ptr<arrow::Buffer> buffer =
        value_of(arrow::AllocateBuffer(bytes.size(), pool_));
    const Range known = {bytes.begin, piece_.bytes.end};
    const std::span room = buffer->mutable_span_as<std::byte>();
    if (known.size() > 0) std::ranges::copy(piece_.view(known).bytes, room.begin());
    unpack(room.subspan(known.size()));
    piece_ = {bytes, buffer};
  }

  void unpack(std::span<std::byte> room) {
    while (!room.empty()) {
      if (input_.bytes.empty()) {
        input_ = stored_->view(taken_, std::min(kStep, stored_->size() - taken_));
        taken_ += input_.size();
      }
      const auto done =
          stream_->Decompress(input_.size(), reinterpret_cast<const uint8_t*>(input_.bytes.data()),
                              std::ssize(room), reinterpret_cast<uint8_t*>(room.data()));
      require(done.ok() && done->bytes_read + done->bytes_written > 0,
              "a page's Zstandard data is damaged");
      input_.bytes = input_.bytes.subspan(done->bytes_read);
      room = room.subspan(done->bytes_written);
    }
  }

  const std::unique_ptr<PageBytes> stored_;
  const int64_t plain_size_;
  arrow::MemoryPool* pool_;
  std::shared_ptr<arrow::util::Decompressor> stream_;
  /// How many stored bytes have been read, and those of them that the stream has not had.
  int64_t taken_ = 0;
  Blob input_;
  /// It ends where the stream stands.
  Piece piece_;
};

}  // namespace

std::unique_ptr<PageBytes> zstd_page(std::unique_ptr<PageBytes> stored, int64_t plain_size,
                                     int64_t size, arrow::MemoryPool* pool) {
  // A frame's flags follow its magic number.
  constexpr int64_t kFlags = 4;
  constexpr std::byte kHasChecksum{4};
  if (plain_size == stored->size()) return stored;
  if ((stored->view(plain_size + kFlags, 1).bytes[0] & kHasChecksum) != std::byte{}) return nullptr;
  return std::make_unique<ZstdPage>(std::move(stored), plain_size, size, pool);
}

}  // namespace smalti::dataset
