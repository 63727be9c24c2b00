#include "dataset/storage/buffer_pool.h"

#include <algorithm>

#include "smalti/error.h"

namespace smalti::dataset {
namespace {

constexpr int64_t kLarge = int64_t{128} << 10;
constexpr size_t kPageOverCell = 8;

}  // namespace

uint8_t* BufferPool::take_large(size_t size) {
  const std::lock_guard lock(mutex_);
  const auto fitting = std::find_if(spare_.begin(), spare_.end(), [&](const Memory& block) {
    return block.size() >= size && block.size() / 3 * 2 <= size;
  });
  Memory block;
  if (fitting != spare_.end()) {
    block = std::move(*fitting);
    spare_.erase(fitting);
  } else {
    // The new block takes the place of as many spare bytes, but a cell does not displace a page.
    size_t freed = 0;
    std::erase_if(spare_, [&](const Memory& old) {
      if (freed >= size || old.size() / kPageOverCell > size) return false;
      freed += old.size();
      return true;
    });
    // The next page will be about as large. The slack costs nothing until it is touched.
    block = Memory::resident(size + size / 4);
  }
  auto* data = block.data<uint8_t>();
  lent_.emplace(data, std::move(block));
  return data;
}

arrow::Status BufferPool::Allocate(int64_t size, int64_t alignment, uint8_t** out) {
  if (size < kLarge) {
    ARROW_RETURN_NOT_OK(arrow::system_memory_pool()->Allocate(size, alignment, out));
  } else {
    try {
      *out = take_large(static_cast<size_t>(size));
    } catch (const LimitError& error) {
      return arrow::Status::OutOfMemory(error.what());
    }
  }
  stats_.DidAllocateBytes(size);
  return arrow::Status::OK();
}

arrow::Status BufferPool::Reallocate(int64_t old_size, int64_t new_size, int64_t alignment,
                                     uint8_t** block) {
  uint8_t* moved = nullptr;
  ARROW_RETURN_NOT_OK(Allocate(new_size, alignment, &moved));
  std::copy_n(*block, std::min(old_size, new_size), moved);
  Free(std::exchange(*block, moved), old_size, alignment);
  return arrow::Status::OK();
}

void BufferPool::Free(uint8_t* block, int64_t size, int64_t alignment) {
  stats_.DidFreeBytes(size);
  if (size < kLarge) return arrow::system_memory_pool()->Free(block, size, alignment);
  const std::lock_guard lock(mutex_);
  Memory freed = std::move(lent_.extract(block).mapped());
  size_t spare_bytes = freed.size();
  for (const Memory& other : spare_) spare_bytes += other.size();
  if (static_cast<int64_t>(spare_bytes) <= max_spare_bytes_) spare_.push_back(std::move(freed));
}

}  // namespace smalti::dataset
