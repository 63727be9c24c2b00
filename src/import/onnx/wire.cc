#include "import/onnx/wire.h"

namespace smalti::import::onnx {
namespace {

/// The length of the UTF-8 character that starts `text`, or 0 if there is none.
size_t character_length(std::string_view text) {
  const auto byte = [&](size_t i) { return i < text.size() ? static_cast<uint8_t>(text[i]) : 0; };
  const int lead = byte(0);
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  // The second byte's range excludes overlong forms, surrogates and what lies beyond Unicode.
  const int low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  const int high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  if (byte(1) < low || byte(1) > high) return 0;
  const size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  for (size_t i = 2; i < length; ++i) {
    if ((byte(i) & 0xC0) != 0x80) return 0;
  }
  return length;
}

}  // namespace

std::string read_text(Message& message) {
  std::string text;
  for (std::string_view rest = read_bytes(message); !rest.empty();) {
    const size_t length = character_length(rest);
    if (length > 0) {
      text += rest.substr(0, length);
    } else {
      text += fmt::format("\\x{:02x}", static_cast<uint8_t>(rest[0]));
    }
    rest.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

std::pair<std::string, std::string> read_entry(Message entry) {
  std::pair<std::string, std::string> result;
  while (entry.next()) {
    switch (entry.tag_and_type()) {
      case bytes(1): result.first = read_text(entry); break;
      case bytes(2): result.second = read_text(entry); break;
      default: entry.skip();
    }
  }
  return result;
}

void read_repeated(Message& message, std::vector<int64_t>& values) {
  if (message.wire_type() == Wire::varint) return values.push_back(message.get_int64());
  for (const int64_t value : message.get_packed_int64()) values.push_back(value);
}

}  // namespace smalti::import::onnx
