#include "base/os/process.h"

#include <windows.h>

namespace smalti {
namespace {

// Pool threads outlive any FreeLibrary.
[[maybe_unused]] const bool stays_loaded = [] {
  HMODULE self = nullptr;
  return GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                            reinterpret_cast<const wchar_t*>(&process_id), &self) != 0;
}();

}  // namespace

int process_id() { return static_cast<int>(GetCurrentProcessId()); }

bool on_fork(ForkHandlers /*handlers*/) { return true; }

}  // namespace smalti
