#include "base/os/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

#include "base/arithmetic.h"

namespace smalti {

void* map_pages(size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  const auto length = static_cast<size_t>(round_up(static_cast<int64_t>(bytes), getpagesize()));
  void* mapping =
      mmap(nullptr, length + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;

  // Huge pages need an aligned start, so map too much and trim both ends.
  const size_t lead = -reinterpret_cast<uintptr_t>(mapping) % kHugePage;
  std::byte* start = static_cast<std::byte*>(mapping) + lead;
  if (lead > 0) munmap(mapping, lead);
  munmap(start + length, kHugePage - lead);
  madvise(start, length, MADV_HUGEPAGE);
  return start;
}

void unmap_pages(void* pages, size_t bytes) { munmap(pages, bytes); }

}  // namespace smalti
