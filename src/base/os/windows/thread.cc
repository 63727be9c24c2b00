#include "base/os/thread.h"

#include <windows.h>

#include <cstring>
#include <string>

namespace smalti {

int thread_id() { return static_cast<int>(GetCurrentThreadId()); }

void become_background_thread(const char* name) {
  // Older versions of Windows lack this function.
  using Describe = HRESULT(HANDLE, const wchar_t*);
  auto* found = reinterpret_cast<void*>(
      GetProcAddress(GetModuleHandleW(L"kernelbase.dll"), "SetThreadDescription"));
  if (found == nullptr) return;
  const std::wstring wide(name, name + std::strlen(name));
  reinterpret_cast<Describe*>(found)(GetCurrentThread(), wide.c_str());
}

void sleep_while(std::atomic<uint32_t>& word, uint32_t value) {
  while (word.load() == value) WaitOnAddress(&word, &value, sizeof value, INFINITE);
}

void wake_all(std::atomic<uint32_t>& word) { WakeByAddressAll(&word); }

// The shortest sleep may take 16 ms.
void nap(int /*microseconds*/) { SwitchToThread(); }

}  // namespace smalti
