#pragma once

#include <bit>
#include <cmath>
#include <cstring>

#include "kernels/differential.h"

namespace smalti::kernels {

inline float to_bfloat16(float x) {
  const auto bits = std::bit_cast<uint32_t>(x);
  return std::bit_cast<float>((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000);
}

/// A matrix as levels of a grid, or without one as bfloat16. It ends at its guard page.
class Narrow {
 public:
  /// Rounds the floats to the same numbers.
  Narrow(const Matrix& floats, Grid grid)
      : grid_(grid), size_(grid ? 1 : 2), memory_(ceil_div(floats.floats.size() * size_, 4)) {
    auto* end = reinterpret_cast<std::byte*>(memory_.data() + memory_.size());
    rows_ = {end - floats.floats.size() * size_, floats.stride, size_};
    for (int64_t at = 0; at < floats.rows * floats.columns; ++at) {
      const int64_t row = at / floats.columns, column = at % floats.columns;
      float& x = floats(row, column);
      const auto bits = !grid ? std::bit_cast<uint32_t>(to_bfloat16(x)) >> 16
                              : static_cast<uint32_t>(std::fmin(
                                    std::fmax(std::rint(x / grid.step) + grid.zero, 0), 255));
      std::memcpy(rows_.from(row, column).data, &bits, size_);
      x = (*this)(row, column);
    }
  }

  StoredRows<float> view() const { return rows_; }
  float operator()(int64_t row, int64_t column) const {
    uint32_t bits = 0;
    std::memcpy(&bits, rows_.from(row, column).data, size_);
    return grid_ ? (static_cast<float>(bits) - grid_.zero) * grid_.step
                 : std::bit_cast<float>(bits << 16);
  }

 private:
  Grid grid_;
  int64_t size_;
  Guarded memory_;
  StoredRows<float> rows_;
};

}  // namespace smalti::kernels
