// Text from files and file names, which need not be UTF-8.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace smalti::dataset {

bool is_utf8(std::string_view text);

/// `text` with \xNN in place of each byte that is not UTF-8.
std::string to_utf8(std::string_view text);

/// The same in a way that can be undone, so that no two names become one: a backslash that would
/// read as such an escape becomes \x5c.
std::string name_to_utf8(std::string_view name);

/// For a terminal.
std::string shown(std::string_view text);

/// Such as "1 row" and "2 rows".
std::string counted(int64_t count, std::string_view noun);

void append_utf8(char32_t character, std::string& out);

/// With the letters A to Z in lower case.
std::string lower_case(std::string text);

/// Without white space at either end, or a byte order mark.
std::string_view trimmed(std::string_view text);

}  // namespace smalti::dataset
