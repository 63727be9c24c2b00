#include "base/limits.h"

#include <array>
#include <charconv>
#include <cstdlib>

#include "base/fail.h"

namespace smalti {
namespace {

struct Setting {
  const char* variable;
  const char* unit;
  int64_t value;
};

const Setting& setting_of(Limit limit) {
  static const auto settings = [] {
    std::array<Setting, 4> all = {{{"SMALTI_MAX_PIXELS", "pixels", int64_t{1} << 28},
                                   {"SMALTI_MAX_TENSOR_BYTES", "bytes", int64_t{1} << 33},
                                   {"SMALTI_MAX_NESTING", "levels", 32},
                                   {"SMALTI_MAX_NODES", "nodes", 1 << 19}}};
    for (Setting& one : all)
      one.value = positive_from_environment(one.variable).value_or(one.value);
    return all;
  }();
  return settings[static_cast<size_t>(limit)];
}

}  // namespace

int64_t limit_of(Limit limit) { return setting_of(limit).value; }

void check_limit(Limit limit, int64_t amount, std::string_view what) {
  const Setting& setting = setting_of(limit);
  if (amount <= setting.value) return;
  fail<LimitError>("{} has {} {}, above the limit of {}; set {} to raise it", what, amount,
                   setting.unit, setting.value, setting.variable);
}

std::optional<int64_t> positive_from_environment(const char* variable) {
  const char* set = std::getenv(variable);
  if (set == nullptr || *set == '\0') return std::nullopt;
  const std::string_view text = set;
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  require(error == std::errc() && end == text.end() && value > 0,
          "{} must be a positive whole number, but is \"{}\"", variable, text);
  return value;
}

}  // namespace smalti
