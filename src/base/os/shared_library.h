#pragma once

namespace smalti {

/// A library that is loaded on demand, and then stays for the life of the process.
class SharedLibrary {
 public:
  /// Takes a path, or a name for the system to look up.
  explicit SharedLibrary(const char* name);

  bool loaded() const { return handle_ != nullptr; }

  /// Null if the library, or the function in it, is missing.
  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(address_of(name));
  }

 private:
  void* address_of(const char* name) const;

  void* handle_;
};

}  // namespace smalti
