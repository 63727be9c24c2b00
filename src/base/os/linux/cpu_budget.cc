#include "base/os/cpu_budget.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <fstream>
#include <string>
#include <thread>

#include "base/function_ref.h"

namespace smalti {
namespace {

namespace fs = std::filesystem;

int allowed_cpus() {
  cpu_set_t allowed;
  // The process's mask, not that of a caller which has pinned itself.
  if (sched_getaffinity(getpid(), sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
}

std::optional<int> quota_in(const fs::path& group) {
  int64_t quota = 0;  // stays 0 for "max", and is -1 for no quota in version 1
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  // Rounding up would have the whole pool throttled in every period.
  return static_cast<int>(std::clamp<int64_t>(quota / period, 1, INT_MAX));
}

/// This process's own, and those above it.
void for_each_cgroup(const fs::path& root, const std::string& controller,
                     FunctionRef<void(const fs::path&)> consider) {
  std::ifstream groups(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (getline(groups, id, ':') && getline(groups, controllers, ':') && getline(groups, path)) {
    const bool version1 = !controllers.empty();
    if (version1 && ("," + controllers + ",").find("," + controller + ",") == std::string::npos)
      continue;
    fs::path group = root / "sys/fs/cgroup" / (version1 ? controller : "");
    consider(group);
    for (const fs::path& part : fs::path(path).relative_path()) consider(group /= part);
  }
}

}  // namespace

std::optional<int> cgroup_quota(const fs::path& root) {
  std::optional<int> tightest;
  for_each_cgroup(root, "cpu", [&](const fs::path& group) {
    if (const auto quota = quota_in(group)) tightest = std::min(*quota, tightest.value_or(INT_MAX));
  });
  return tightest;
}

int64_t usable_memory(const fs::path& root) {
  int64_t least = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for_each_cgroup(root, "memory", [&](const fs::path& group) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      if (int64_t limit = 0; std::ifstream(group / name) >> limit && limit > 0)
        least = std::min(least, limit);
    }
  });
  return least;
}

int usable_cpus() { return std::min(allowed_cpus(), cgroup_quota().value_or(INT_MAX)); }

}  // namespace smalti
