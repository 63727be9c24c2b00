// Numbers from 0 to 2^63 - 1 in seven bits a byte, the lowest first.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/fail.h"

namespace smalti::dataset {

inline void append_varint(uint64_t number, std::string& out) {
  for (; number >= 0x80; number >>= 7) out += static_cast<char>(number | 0x80);
  out += static_cast<char>(number);
}

inline int64_t take_varint(std::string_view& bytes) {
  int64_t number = 0;
  for (int shift = 0; shift < 63 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    number |= int64_t{byte & 0x7F} << shift;
    if (byte < 0x80) return number;
  }
  fail("a number is cut short, or too long");
}

}  // namespace smalti::dataset
