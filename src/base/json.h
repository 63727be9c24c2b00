// Parsing a stranger's JSON with nlohmann's library, which the caller includes.
#pragma once

#include <exception>
#include <string_view>

namespace smalti {

/// Refuses UTF-16, and deep nesting, as copying and printing a value recurse.
void check_json_text(std::string_view text);

template <class Json>
Json parse_json_as(std::string_view text) {
  check_json_text(text);
  return Json::parse(text);
}

/// Takes the library's exception, and throws InvalidInputError.
[[noreturn]] void fail_as_invalid_json(const std::exception& error);

}  // namespace smalti
