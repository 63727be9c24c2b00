// Comparing a GPU with the CPU on made-up inputs, for `smalti doctor` and the tests. It needs no
// file and no Arrow.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace smalti::checkup {

struct Comparison {
  std::string_view name;
  /// What it shows if it passes.
  std::string_view promise;
  /// Throws at the first difference.
  void (*run)(const std::string& device);
};

std::span<const Comparison> comparisons();

/// Empty if the comparison passes.
std::string fault_in(const Comparison& comparison, const std::string& device);

// Each is in the file of its name.
void compare_models(const std::string& device);
void compare_preprocessing(const std::string& device);
void compare_index_copy(const std::string& device);
void compare_mosaics(const std::string& device);

}  // namespace smalti::checkup
