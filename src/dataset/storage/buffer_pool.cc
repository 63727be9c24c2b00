#include "dataset/storage/buffer_pool.h"

#include <algorithm>
#include <utility>

#include "smalti/error.h"

namespace smalti::dataset {
arrow::Status BufferPool::Allocate(int64_t size, int64_t alignment, uint8_t** out) {
  if (std::cmp_less(size, BlockPool::kSmallest)) {
    ARROW_RETURN_NOT_OK(arrow::system_memory_pool()->Allocate(size, alignment, out));
  } else {
    try {
      std::shared_ptr<void> block = blocks_.block(size, size / 4);
      *out = static_cast<uint8_t*>(block.get());
      const std::lock_guard lock(mutex_);
      lent_.emplace(*out, std::move(block));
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
  if (std::cmp_less(size, BlockPool::kSmallest)) {
    return arrow::system_memory_pool()->Free(block, size, alignment);
  }
  // The block goes back after the lock is released, as that takes the lock that fork takes too.
  decltype(lent_)::node_type freed;
  const std::lock_guard lock(mutex_);
  freed = lent_.extract(block);
}

}  // namespace smalti::dataset
