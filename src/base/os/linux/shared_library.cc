#include "base/os/shared_library.h"

#include <dlfcn.h>

#include <filesystem>

namespace smalti {

SharedLibrary::SharedLibrary(const char* name) : handle_(dlopen(name, RTLD_NOW | RTLD_LOCAL)) {}

SharedLibrary SharedLibrary::of_our_own(const char* name) {
  if (void* loaded = dlopen(name, RTLD_NOW | RTLD_NOLOAD)) return SharedLibrary(loaded);
  static const char here = 0;
  Dl_info self = {};
  dladdr(&here, &self);
  const auto path = std::filesystem::path(self.dli_fname).replace_filename(name);
  SharedLibrary library(path.c_str());
  if (std::error_code ignored; !library.loaded() && exists(path, ignored)) {
    library.failure_ = dlerror();
  }
  return library;
}

SharedLibrary SharedLibrary::failed(std::string why) {
  SharedLibrary library(static_cast<void*>(nullptr));
  library.failure_ = std::move(why);
  return library;
}

void* SharedLibrary::address_of(const char* name) const {
  return loaded() ? dlsym(handle_, name) : nullptr;
}

}  // namespace smalti
