#include "base/os/memory.h"

#include <algorithm>
#include <cstdint>
#include <new>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/os/pages.h"
#include "base/sanitizer.h"

namespace smalti {
namespace {

/// malloc would keep such blocks once they are freed, in an arena for each thread.
constexpr size_t kWorthMapping = size_t{128} << 10;
constexpr std::align_val_t kAlignment{kCacheLine};

// AddressSanitizer guards only the heap.
constexpr bool kHeapOnly = kAddressSanitizer;

thread_local int unrecycled = 0;

[[noreturn]] void out_of_memory(size_t bytes) {
  fail<OutOfMemoryError>("out of memory: cannot allocate {} bytes", bytes);
}

}  // namespace

Memory::Unrecycled::Unrecycled() { ++unrecycled; }
Memory::Unrecycled::~Unrecycled() { --unrecycled; }

Memory::Memory(size_t bytes) : size_(bytes) {
  if (bytes >= kWorthMapping && !kHeapOnly && unrecycled > 0) {
    *this = resident(bytes);
    return;
  }
  block_.reset(::operator new(bytes, kAlignment, std::nothrow));
  if (!block_) out_of_memory(bytes);
}

Memory Memory::resident(size_t bytes) {
  if (kHeapOnly || bytes < kWorthMapping) return Memory(bytes);
  Memory memory;
  memory.block_ = {map_pages(bytes), Release{bytes}};
  if (!memory.block_) out_of_memory(bytes);
  memory.size_ = bytes;
  return memory;
}

void Memory::Release::operator()(void* block) const {
  if (mapped_bytes > 0) {
    unmap_pages(block, mapped_bytes);
  } else {
    ::operator delete(block, kAlignment);
  }
}

std::shared_ptr<void> Slabs::allocate(size_t bytes) {
  constexpr size_t kSlabBytes = size_t{64} << 20;  // untouched pages cost nothing
  constexpr size_t kWorthASlab = size_t{64} << 10;
  if (kHeapOnly || (!slab_ && bytes < kWorthASlab)) {
    const auto block = std::make_shared<Memory>(bytes);
    return {block, block->data()};
  }
  if (!slab_ || used_ + bytes > slab_->size()) {
    slab_ = std::make_shared<Memory>(Memory::resident(std::max(bytes, kSlabBytes)));
    used_ = 0;
  }
  std::byte* block = slab_->data() + used_;
  used_ += round_up(static_cast<int64_t>(bytes), kCacheLine);
  return {slab_, block};
}

}  // namespace smalti
