#include "kernels/target.h"

#include <hwy/highway.h>

#include <array>
#include <cstdlib>
#include <string>

#include "base/fail.h"

namespace smalti::kernels {
namespace {

struct TargetFacts {
  std::string_view name;
  int64_t highway_bit;
};

constexpr std::array<TargetFacts, 4> kTargets = {
    {{"avx512", HWY_AVX3}, {"avx2", HWY_AVX2}, {"ssse3", HWY_SSSE3}, {"neon", HWY_NEON}}};

const TargetFacts& facts_of(Target target) { return kTargets[static_cast<size_t>(target)]; }

Target choose() {
  const char* set = std::getenv("SMALTI_ISA");
  const std::string_view wanted = set == nullptr ? "" : set;
  std::string names;
  for (const Target target : available_targets()) {
    if (wanted.empty() || wanted == name_of(target)) return target;
    names += fmt::format(" {}", name_of(target));
  }
  fail<UnsupportedError>("SMALTI_ISA is \"{}\", but the choices on this CPU are:{}", wanted, names);
}

Target& chosen() {
  static Target target = choose();
  return target;
}

}  // namespace

std::string_view name_of(Target target) { return facts_of(target).name; }

std::vector<Target> available_targets() {
  const int64_t supported = (HWY_SUPPORTED_TARGETS & HWY_TARGETS) | HWY_STATIC_TARGET;
  std::vector<Target> targets;
  for (size_t i = 0; i < kTargets.size(); ++i) {
    if ((supported & kTargets[i].highway_bit) != 0) targets.push_back(static_cast<Target>(i));
  }
  return targets;
}

Target current_target() { return chosen(); }

void switch_target(Target target) { chosen() = target; }

}  // namespace smalti::kernels
