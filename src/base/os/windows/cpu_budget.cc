#include "base/os/cpu_budget.h"

#include <windows.h>

#include <bit>

namespace smalti {

int usable_cpus() {
  DWORD_PTR allowed = 0;
  DWORD_PTR all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
  // The mask is empty for a process that spans groups of 64 CPUs.
  return allowed != 0 ? std::popcount(allowed)
                      : static_cast<int>(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS));
}

}  // namespace smalti
