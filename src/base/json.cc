#include "base/json.h"

#include "base/fail.h"
#include "base/limits.h"
#include "base/text.h"

namespace smalti {

void check_json_text(std::string_view text) {
  require(!is_utf16(text), "expected JSON in UTF-8, but got UTF-16");
  int64_t depth = 0;
  bool is_quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    at += c == '\\';
    is_quoted ^= c == '"';
    if (is_quoted) continue;
    if (c == '[' || c == '{') check_limit(Limit::kNesting, ++depth, "the JSON");
    depth -= c == ']' || c == '}';
  }
}

void fail_as_invalid_json(const std::exception& error) {
  // Leave out the library's tag, and its echo of the input, which need not be text.
  std::string_view message = error.what();
  message.remove_prefix(message.find(' ') + 1);
  fail("invalid JSON: {}", message.substr(0, message.find("; last read")));
}

}  // namespace smalti
