#include "base/text.h"

#include <fmt/core.h>

#include <algorithm>

namespace smalti {

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  if (text.starts_with("\uFEFF")) text.remove_prefix(3);
  text = text.substr(0, text.find_last_not_of(kSpace) + 1);
  return text.empty() ? text : text.substr(text.find_first_not_of(kSpace));
}

std::string lower_case(std::string text) {
  for (char& c : text) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return text;
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

bool is_utf16(std::string_view text) {
  return text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF");
}

std::string json_string(std::string_view text) {
  std::string out = "\"";
  for (const char c : text) {
    // JSON allows the control characters from U+007F to U+009F, but a terminal obeys them.
    const auto byte = static_cast<uint8_t>(c);
    const bool is_high_control = out.back() == '\xC2' && byte < 0xA0;
    if (is_high_control) out.pop_back();
    if (byte < ' ' || byte == 0x7F || is_high_control) {
      out += fmt::format("\\u{:04x}", byte);
      continue;
    }
    if (c == '"' || c == '\\') out += '\\';
    out += c;
  }
  return out + '"';
}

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

std::string with_options_as(std::string message,
                            FunctionRef<std::string(const std::string& name)> form) {
  constexpr std::string_view kLead = "the option ";
  for (size_t at = 0; (at = message.find(kLead, at)) != message.npos; ++at) {
    const size_t first = at + kLead.size();
    const size_t end =
        std::min(message.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", first), message.size());
    if (end > first) message.replace(at, end - at, form(message.substr(first, end - first)));
  }
  return message;
}

}  // namespace smalti
