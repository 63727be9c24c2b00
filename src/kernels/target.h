// The instruction set that kernels run on, chosen once for the process: the best that the CPU has,
// unless SMALTI_ISA names another.
#pragma once

#include <string_view>
#include <vector>

namespace smalti::kernels {

enum class Target { kAvx512, kAvx2, kSsse3, kNeon };

std::string_view name_of(Target target);

/// Those that this build and this CPU have, best first.
std::vector<Target> available_targets();

Target current_target();

/// For tests. Nothing may be running, and weights that were packed before become invalid.
void switch_target(Target target);

template <class Function>
Function for_current_target(Function avx512, Function avx2, Function baseline) {
  const Target target = current_target();
  return target == Target::kAvx512 ? avx512 : target == Target::kAvx2 ? avx2 : baseline;
}

}  // namespace smalti::kernels

/// The current target's version of a function in HWY_NAMESPACE. Highway's own dispatch keeps one
/// choice for all its users in the process, which another library could change under our weights.
#define SMALTI_DISPATCH(function)                                                  \
  ::smalti::kernels::for_current_target<decltype(&HWY_STATIC_DISPATCH(function))>( \
      HWY_CHOOSE_AVX3(function), HWY_CHOOSE_AVX2(function), &HWY_STATIC_DISPATCH(function))
