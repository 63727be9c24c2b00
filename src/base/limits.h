// Every limit on what a stranger's file may declare. Each lies above real use, and an environment
// variable raises it.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace smalti {

enum class Limit { kPixels, kTensorBytes, kNesting, kNodes };

int64_t limit_of(Limit limit);

/// Throws LimitError if `amount`, which `what` names, is above the limit.
void check_limit(Limit limit, int64_t amount, std::string_view what);

/// The value of an environment variable, if set. Throws unless it is a positive whole number.
std::optional<int64_t> positive_from_environment(const char* variable);

}  // namespace smalti
