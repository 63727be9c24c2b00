// Text from files and file names, which need not be UTF-8.
#pragma once

#include "base/text.h"

namespace smalti::dataset {

bool is_utf8(std::string_view text);

/// `text` with \xNN in place of each byte that is not UTF-8.
std::string to_utf8(std::string_view text);

/// The same in a way that can be undone, so that no two names become one: a backslash that would
/// read as such an escape becomes \x5c.
std::string name_to_utf8(std::string_view name);

/// For a terminal.
std::string shown(std::string_view text);

void append_utf8(char32_t character, std::string& out);

}  // namespace smalti::dataset
