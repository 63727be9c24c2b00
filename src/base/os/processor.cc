#include "base/os/processor.h"

#ifdef __x86_64__
#include <cpuid.h>
#else
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace smalti {

bool has_feature(Feature feature) {
#ifdef __x86_64__
  const bool is_wide = feature == Feature::kAvx512Vnni;
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  __get_cpuid_count(7, is_wide ? 0 : 1, &eax, &ebx, &ecx, &edx);
  return feature != Feature::kNeonDot && (is_wide ? ecx & bit_AVX512VNNI : eax & bit_AVXVNNI) != 0;
#else
  return feature == Feature::kNeonDot && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
}

}  // namespace smalti
