#pragma once

#include <arrow/memory_pool.h>
#include <arrow/status.h>

#include <map>
#include <mutex>
#include "dataset/storage/block_pool.h"

namespace smalti::dataset {

/// A BlockPool as Arrow wants it, for encoded images. It counts, so that a reader can keep to a
/// budget, and must outlive its buffers.
class BufferPool final : public arrow::MemoryPool {
 public:
  explicit BufferPool(int64_t max_spare_bytes = 0)
      : blocks_(max_spare_bytes, /*keeps_one=*/false) {}

  arrow::Status Allocate(int64_t size, int64_t alignment, uint8_t** out) override;
  arrow::Status Reallocate(int64_t old_size, int64_t new_size, int64_t alignment,
                           uint8_t** block) override;
  void Free(uint8_t* block, int64_t size, int64_t alignment) override;

  int64_t bytes_allocated() const override { return stats_.bytes_allocated(); }
  int64_t total_bytes_allocated() const override { return stats_.total_bytes_allocated(); }
  int64_t num_allocations() const override { return stats_.num_allocations(); }
  std::string backend_name() const override { return "smalti"; }

 private:
  const BlockPool blocks_;
  arrow::internal::MemoryPoolStats stats_;
  std::mutex mutex_;
  std::map<const uint8_t*, std::shared_ptr<void>> lent_;
};

}  // namespace smalti::dataset
