#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace smalti::image {

inline std::string_view as_chars(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}
inline std::string_view as_chars(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}
inline const uint8_t* data_of(std::string_view bytes) {
  return reinterpret_cast<const uint8_t*>(bytes.data());
}

/// The number that these one to four bytes spell.
inline uint32_t read_unsigned(std::string_view bytes, bool big_endian = true) {
  uint32_t value = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    value = value << 8 | data_of(bytes)[big_endian ? i : bytes.size() - 1 - i];
  }
  return value;
}

}  // namespace smalti::image
