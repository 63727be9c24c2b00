#include "base/os/processor.h"

namespace smalti {

// Wine has no AMX, so those kernels have never run here.
bool request_amx() { return false; }

}  // namespace smalti
