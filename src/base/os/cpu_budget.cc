#include "base/os/cpu_budget.h"

#include <algorithm>
#include <climits>

#include "base/limits.h"

namespace smalti {

int cpu_budget() {
  const auto chosen = positive_from_environment("SMALTI_THREADS");
  return chosen ? static_cast<int>(std::min<int64_t>(*chosen, INT_MAX)) : usable_cpus();
}

}  // namespace smalti
