#pragma once

#include <arrow/memory_pool.h>
#include <arrow/status.h>

#include <map>
#include <mutex>
#include <vector>

#include "base/os/memory.h"

namespace smalti::dataset {

/// Memory for encoded images, counted so that a reader can keep to a budget. Large blocks come from
/// the system and go back to it, where malloc would hold on to them; the last few are kept for
/// reuse, as faulting in fresh memory costs more than the read that fills it.
/// It must outlive its buffers.
class BufferPool final : public arrow::MemoryPool {
 public:
  explicit BufferPool(int64_t max_spare_bytes = 0) : max_spare_bytes_(max_spare_bytes) {}

  arrow::Status Allocate(int64_t size, int64_t alignment, uint8_t** out) override;
  arrow::Status Reallocate(int64_t old_size, int64_t new_size, int64_t alignment,
                           uint8_t** block) override;
  void Free(uint8_t* block, int64_t size, int64_t alignment) override;

  int64_t bytes_allocated() const override { return stats_.bytes_allocated(); }
  int64_t total_bytes_allocated() const override { return stats_.total_bytes_allocated(); }
  int64_t num_allocations() const override { return stats_.num_allocations(); }
  std::string backend_name() const override { return "smalti"; }

 private:
  uint8_t* take_large(size_t size);

  const int64_t max_spare_bytes_;
  arrow::internal::MemoryPoolStats stats_;
  std::mutex mutex_;
  std::map<const uint8_t*, Memory> lent_;
  std::vector<Memory> spare_;
};

}  // namespace smalti::dataset
