#include "base/os/processor.h"

#ifdef __x86_64__
#include <cpuid.h>
#else
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <sstream>

#include "base/fail.h"
#include "base/text.h"

namespace smalti {
namespace {

/// In the order of Feature.
constexpr std::array<std::string_view, 7> kFeatureNames = {"vnni", "vnni", "vnni",  "bf16",
                                                           "amx",  "dot",  "adders"};

bool is_disabled(Feature feature) {
  const char* set = std::getenv("SMALTI_DISABLE");
  std::istringstream names(set == nullptr ? "" : set);
  bool is_named = false;
  for (std::string name; std::getline(names, name, ',');) {
    require(std::ranges::count(kFeatureNames, name) > 0,
            "SMALTI_DISABLE names \"{}\", but the choices are adders, amx, bf16, vnni and dot",
            name);
    is_named |= name == kFeatureNames[static_cast<size_t>(feature)];
  }
  return is_named;
}

#ifdef __x86_64__
struct Cpuid {
  Cpuid(unsigned leaf, unsigned part) { __get_cpuid_count(leaf, part, &eax, &ebx, &ecx, &edx); }
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

bool may_use_amx() {
  constexpr unsigned kBfloat16TilesAndInt8 = 1U << 22 | 1U << 24 | 1U << 25;
  return (Cpuid(7, 0).edx & kBfloat16TilesAndInt8) == kBfloat16TilesAndInt8 && request_amx();
}

bool is_zen_5_or_later() {
  const unsigned version = Cpuid(1, 0).eax;
  const unsigned family = (version >> 8 & 0xF) + (version >> 20 & 0xFF);
  return Cpuid(0, 0).ebx == signature_AMD_ebx && family >= 0x1A;
}
#endif

}  // namespace

bool has_feature(Feature feature) {
  if (is_disabled(feature)) return false;
#ifdef __x86_64__
  switch (feature) {
    case Feature::kAvxVnni: return (Cpuid(7, 1).eax & bit_AVXVNNI) != 0;
    case Feature::kAvx512Vnni: return (Cpuid(7, 0).ecx & bit_AVX512VNNI) != 0;
    case Feature::kAvx512Vbmi: return (Cpuid(7, 0).ecx & bit_AVX512VBMI) != 0;
    case Feature::kAvx512Bfloat16: return (Cpuid(7, 1).eax & bit_AVX512BF16) != 0;
    case Feature::kAmx: return may_use_amx();
    case Feature::kSeparateAdders: return is_zen_5_or_later();
    default: return false;
  }
#else
  return feature == Feature::kNeonDot && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
}

std::string processor_name() {
#ifdef __x86_64__
  const std::array<Cpuid, 3> brand = {{{0x80000002, 0}, {0x80000003, 0}, {0x80000004, 0}}};
  const auto* text = reinterpret_cast<const char*>(brand.data());
  return std::string(trimmed({text, strnlen(text, sizeof brand)}));
#else
  return "aarch64";
#endif
}

}  // namespace smalti
