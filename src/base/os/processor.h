// Instructions that some processors have, beyond the targets that Highway tells apart.
#pragma once

#include <string>

namespace smalti {

enum class Feature {
  kAvxVnni,
  kAvx512Vnni,
  /// Permutations of bytes, which came soon after VNNI and are disabled with it.
  kAvx512Vbmi,
  kAvx512Bfloat16,
  kAmx,
  kNeonDot,
  /// Two additions of 512 bits in each cycle, beside two multiply-adds, as from AMD's Zen 5 on.
  kSeparateAdders,
};

/// For a processor that is known to run the target which the feature extends. It is false for those
/// that SMALTI_DISABLE names.
bool has_feature(Feature feature);

/// Asks the system to keep AMX's registers for this process.
bool request_amx();

/// As it names itself. On ARM, that is only its architecture.
std::string processor_name();

}  // namespace smalti
