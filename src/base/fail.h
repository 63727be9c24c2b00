// Throwing Smalti's errors with formatted messages.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

#include "base/function_ref.h"
#include "smalti/error.h"

namespace smalti {

/// Unlike other limits, this says nothing of the input that was at hand.
class OutOfMemoryError : public LimitError {
 public:
  using LimitError::LimitError;
};

template <class E = InvalidInputError, class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(fmt::format_string<Args...> format,
                                                 Args&&... args) {
  throw E(fmt::format(format, std::forward<Args>(args)...));
}

/// Throws InvalidInputError unless `condition` holds. The arguments are evaluated either way.
template <class... Args>
void require(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) fail(format, std::forward<Args>(args)...);
}

/// Throws FileError for the current errno: "cannot <action> <path>: <reason>".
[[noreturn]] void fail_with_errno(std::string_view action, std::string_view path);

/// In a handler for Error: throws the same kind of error, with "<place>: " before its message.
[[noreturn]] void rethrow_at(std::string_view place);

/// Does the work on one row, and returns what is wrong with the row's own data, if anything. A
/// failure of the machine, such as of its files, memory or GPU, is thrown.
std::string fault_in_data(FunctionRef<void()> work);

}  // namespace smalti
