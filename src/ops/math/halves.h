// Converting float16, which is stored as its bits.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "base/host_device.h"

namespace smalti::ops {

struct FromHalf {
  SMALTI_HOST_DEVICE float operator()(uint16_t half) const {
    const uint32_t magnitude = half & 0x7FFF;
    const uint32_t rebased = (magnitude << 13) + ((magnitude >= 0x7C00 ? 224U : 112U) << 23);
    const float value = magnitude < 0x400 ? static_cast<float>(magnitude) * 0x1p-24F
                                          : std::bit_cast<float>(rebased);
    return half >= 0x8000 ? -value : value;
  }
};

/// Rounds once, to the nearest and then to even.
struct ToHalf {
  SMALTI_HOST_DEVICE uint16_t operator()(double value) const {
    const unsigned sign = std::signbit(value) ? 0x8000 : 0;
    const double magnitude = std::abs(value);
    if (!(magnitude < 65520)) return sign | (std::isnan(value) ? 0x7E00 : 0x7C00);
    // Adding 2^(exponent + 42) leaves the eleven bits that count in the lowest places.
    const uint64_t exponent =
        std::max<uint64_t>(std::bit_cast<uint64_t>(magnitude) >> 52, 1023 - 14);
    const double sum = magnitude + std::bit_cast<double>((exponent + 42) << 52);
    return sign | (((exponent - (1023 - 14)) << 10) + (std::bit_cast<uint64_t>(sum) & 0xFFF));
  }
};

SMALTI_HOST_DEVICE uint16_t add_halves(uint16_t a, uint16_t b) {
  return ToHalf()(double{FromHalf()(a)} + FromHalf()(b));
}

}  // namespace smalti::ops
