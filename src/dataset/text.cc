#include "dataset/text.h"

#include <arrow/util/utf8.h>
#include <fmt/core.h>

namespace smalti::dataset {

bool is_utf8(std::string_view text) {
  arrow::util::InitializeUTF8();
  return arrow::util::ValidateUTF8(text);
}

std::string to_utf8(std::string_view text) {
  if (is_utf8(text)) return std::string(text);
  constexpr size_t kLongestCharacter = 4;
  std::string result;
  while (!text.empty()) {
    size_t length = 1;
    while (length <= kLongestCharacter && !is_utf8(text.substr(0, length))) ++length;
    const bool valid = length <= kLongestCharacter;
    result += valid ? std::string(text.substr(0, length))
                    : fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
    text.remove_prefix(valid ? length : 1);
  }
  return result;
}

std::string name_to_utf8(std::string_view name) {
  std::string escaped(name);
  for (size_t at = 0; (at = escaped.find("\\x", at)) != std::string::npos; ++at) {
    const std::string digits = escaped.substr(at + 2, 2);
    const bool is_byte =
        digits.size() == 2 && digits.find_first_not_of("0123456789abcdef") == digits.npos;
    if (is_byte && (digits >= "80" || digits == "5c")) escaped.insert(at + 1, "x5c");
  }
  return to_utf8(escaped);
}

std::string shown(std::string_view text) { return printable(to_utf8(text)); }

void append_utf8(char32_t character, std::string& out) {
  const int trailing = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
  const int lead = trailing == 0 ? 0 : 0xFF80 >> trailing;
  out += static_cast<char>(lead | character >> 6 * trailing);
  for (int shift = 6 * (trailing - 1); shift >= 0; shift -= 6) {
    out += static_cast<char>(0x80 | (character >> shift & 0x3F));
  }
}

}  // namespace smalti::dataset
