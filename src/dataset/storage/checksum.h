#pragma once

#include <libdeflate.h>

#include <cstdint>
#include <string_view>

#include "base/keyed_random.h"

namespace smalti::dataset {

/// 64 bits, at the speed of memory, and the same in every version. It is no guard against forgery.
inline uint64_t checksum_of(std::string_view bytes) {
  return key_of({bytes.size(), uint64_t{libdeflate_crc32(0, bytes.data(), bytes.size())} << 32 |
                                   libdeflate_adler32(1, bytes.data(), bytes.size())});
}

}  // namespace smalti::dataset
