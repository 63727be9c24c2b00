#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace smalti {

/// Without white space at either end, or a byte order mark.
std::string_view trimmed(std::string_view text);

/// With the letters A to Z in lower case.
std::string lower_case(std::string text);

/// Such as "1 row" and "2 rows".
std::string counted(int64_t count, std::string_view noun);

/// By its byte order mark.
bool is_utf16(std::string_view text);

/// UTF-8 as a JSON string, with its quotes.
std::string json_string(std::string_view text);

/// With the control characters that could steer a terminal written as \xNN.
std::string printable(std::string_view text);

/// An error's message may go on in indented lines, which are kept.
std::string printable_message(std::string_view message);

/// The libraries' messages name an option as in "the option image_root". This puts a front end's
/// own form, such as --image-root, in place of those words.
std::string with_options_as(std::string message,
                            FunctionRef<std::string(const std::string& name)> form);

}  // namespace smalti
