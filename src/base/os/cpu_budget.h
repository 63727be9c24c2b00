// How many CPUs this process may keep busy, and how much memory it may fill.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace smalti {

/// The least of the CPUs in the affinity mask and the cgroup's quota.
int usable_cpus();

/// SMALTI_THREADS if set, and else the usable CPUs.
int cpu_budget();

/// The tightest CPU quota of this process's cgroup (version 1 or 2) and its ancestors, in whole
/// CPUs and at least one. /proc and /sys are looked up under `root`.
std::optional<int> cgroup_quota(const std::filesystem::path& root = "/");

/// In bytes: the least of the machine's memory and the limits of those cgroups.
int64_t usable_memory(const std::filesystem::path& root = "/");

}  // namespace smalti
