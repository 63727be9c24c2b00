#include "base/printable.h"

#include <fmt/core.h>

#include <cstdint>

namespace smalti {

std::string printable(std::string_view text) {
  std::string result;
  for (size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<uint8_t>(text[at]);
    const auto next = static_cast<uint8_t>(at + 1 < text.size() ? text[at + 1] : 0);
    if (byte == 0xC2 && next >= 0x80 && next < 0xA0) {  // U+0080 to U+009F
      result += fmt::format("\\xc2\\x{:02x}", next);
      ++at;
    } else if (byte < ' ' || byte == 0x7F) {
      result += fmt::format("\\x{:02x}", byte);
    } else {
      result += text[at];
    }
  }
  return result;
}

std::string printable_message(std::string_view message) {
  std::string result;
  for (size_t end = 0; (end = message.find("\n  ")) != std::string_view::npos;) {
    result += printable(message.substr(0, end)) + '\n';
    message.remove_prefix(end + 1);
  }
  return result + printable(message);
}

}  // namespace smalti
