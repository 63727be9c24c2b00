#include <windows.h>

#include "kernels/differential.h"

void smalti::kernels::Guarded::forbid_access(void* pages, size_t bytes) {
  VirtualFree(pages, bytes, MEM_DECOMMIT);
}
