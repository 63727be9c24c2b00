// Text from files, with the control characters that could steer a terminal written as \xNN.
#pragma once

#include <string>
#include <string_view>

namespace smalti {

std::string printable(std::string_view text);

/// An error's message may go on in indented lines, which are kept.
std::string printable_message(std::string_view message);

}  // namespace smalti
