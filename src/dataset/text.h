// Text from files and file names, which need not be UTF-8.
#pragma once

#include <string>
#include <string_view>

namespace smalti::dataset {

bool is_utf8(std::string_view text);

/// `text` with U+FFFD in place of each byte that is not UTF-8.
std::string to_utf8(std::string_view text);

void append_utf8(char32_t character, std::string& out);

/// With the letters A to Z in lower case.
std::string lower_case(std::string text);

/// Without white space at either end, or a byte order mark.
std::string_view trimmed(std::string_view text);

}  // namespace smalti::dataset
