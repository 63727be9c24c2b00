#include "checkup/checkup.h"

#include "smalti/error.h"

namespace smalti::checkup {

std::span<const Comparison> comparisons() {
  constexpr std::string_view kIdentical = "the same bits as the CPU";
  static constexpr Comparison kAll[] = {{"models", "within 1e-4 of the CPU", compare_models},
                                        {"preprocessing", kIdentical, compare_preprocessing},
                                        {"index_copy", kIdentical, compare_index_copy},
                                        {"mosaics", kIdentical, compare_mosaics}};
  return kAll;
}

std::string fault_in(const Comparison& comparison, const std::string& device) {
  try {
    comparison.run(device);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace smalti::checkup
