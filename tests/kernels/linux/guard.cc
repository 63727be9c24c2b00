#include <sys/mman.h>

#include "kernels/differential.h"

void smalti::kernels::Guarded::forbid_access(void* pages, size_t bytes) {
  mprotect(pages, bytes, PROT_NONE);
}
