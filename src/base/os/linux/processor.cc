#include "base/os/processor.h"

#include <sys/syscall.h>
#include <unistd.h>

namespace smalti {

#ifdef __x86_64__
bool request_amx() {
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}
#endif

}  // namespace smalti
