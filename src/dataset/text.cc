#include "dataset/text.h"

#include <arrow/util/utf8.h>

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
    result += valid ? text.substr(0, length) : "\uFFFD";
    text.remove_prefix(valid ? length : 1);
  }
  return result;
}

std::string lower_case(std::string text) {
  for (char& c : text) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return text;
}

}  // namespace smalti::dataset
