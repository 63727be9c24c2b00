#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace smalti::mosaic {

/// Counts grey levels. Its logarithms are taken in whole numbers, so all machines decide alike.
class GreyHistogram {
 public:
  void add(const uint8_t* pixel, bool has_colour) {
    ++counts_[has_colour ? (pixel[0] * 19595 + pixel[1] * 38470 + pixel[2] * 7471 + 0x8000) >> 16
                         : pixel[0]];
    ++total_;
  }

  /// Shannon's entropy, from 0 to 8.
  double bits() const {
    if (total_ == 0) return 0;
    int64_t sum = total_ * log2_of(total_);
    for (const uint32_t count : counts_) sum -= count > 1 ? count * log2_of(count) : 0;
    return static_cast<double>(sum) / static_cast<double>(int64_t{total_} << kFractionBits);
  }

 private:
  static constexpr int kFractionBits = 16;

  /// Each squaring yields one more bit.
  static int64_t log2_of(uint32_t number) {
    int64_t result = std::bit_width(number) - 1;
    uint64_t mantissa = uint64_t{number} << (31 - result);
    for (int bit = 0; bit < kFractionBits; ++bit) {
      mantissa = mantissa * mantissa >> 31;
      const uint64_t carry = mantissa >> 32;
      result = 2 * result + static_cast<int64_t>(carry);
      mantissa >>= carry;
    }
    return result;
  }

  std::array<uint32_t, 256> counts_ = {};
  uint32_t total_ = 0;
};

}  // namespace smalti::mosaic
