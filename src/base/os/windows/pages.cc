#include "base/os/pages.h"

#include <windows.h>

namespace smalti {

// Huge pages need a privilege that users seldom have.
void* map_pages(size_t bytes) {
  return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void unmap_pages(void* pages, size_t /*bytes*/) { VirtualFree(pages, 0, MEM_RELEASE); }

}  // namespace smalti
