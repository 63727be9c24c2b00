#include "base/os/shared_library.h"

#include <dlfcn.h>

namespace smalti {

SharedLibrary::SharedLibrary(const char* name) : handle_(dlopen(name, RTLD_NOW | RTLD_LOCAL)) {}

void* SharedLibrary::address_of(const char* name) const {
  return loaded() ? dlsym(handle_, name) : nullptr;
}

}  // namespace smalti
