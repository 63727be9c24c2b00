// Throwing Smalti's errors with formatted messages.
#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

#include "smalti/error.h"

namespace smalti {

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

}  // namespace smalti
