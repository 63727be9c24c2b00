#include "base/os/shared_library.h"

namespace smalti {

// No module is built for Windows.
SharedLibrary SharedLibrary::of_our_own(const char* name) {
  SharedLibrary library(static_cast<void*>(nullptr));
  library.failure_ = std::string(name) + " is only for Linux";
  return library;
}

void* SharedLibrary::address_of(const char* /*name*/) const { return handle_; }

}  // namespace smalti
