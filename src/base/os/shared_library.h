#pragma once

#include <string>

namespace smalti {

/// A library that is loaded on demand, and then stays for the life of the process.
class SharedLibrary {
 public:
  /// Takes a path, or a name for the system to look up.
  explicit SharedLibrary(const char* name);

  /// The one of that name that the program has loaded or linked, and else the one beside libsmalti.
  static SharedLibrary of_our_own(const char* name);

  static SharedLibrary failed(std::string why);

  bool loaded() const { return handle_ != nullptr; }
  /// Why it is not loaded, if it is one of our own whose file exists.
  const std::string& failure() const { return failure_; }

  /// Null if the library, or the function in it, is missing.
  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(address_of(name));
  }

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}
  void* address_of(const char* name) const;

  void* handle_;
  std::string failure_;
};

}  // namespace smalti
