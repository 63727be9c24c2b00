// Floats that are stored as the levels of a grid, for steps other than products.
#pragma once

#include <array>

#include "kernels/activation.h"

namespace smalti::kernels {

// Between levels and floats.
void narrow(Rows<const float> floats, Grid grid, Rows<std::byte> levels, int64_t rows,
            int64_t columns);
void widen(Rows<const std::byte> levels, Grid grid, Rows<float> floats, int64_t rows,
           int64_t columns);

/// An activation from levels to levels, which has only 256 cases.
class LevelTable {
 public:
  LevelTable(Grid from, const Activation& activation, Grid to);

  /// y may be x.
  void apply(Rows<const std::byte> x, Rows<std::byte> y, int64_t rows, int64_t columns) const;

 private:
  std::array<std::byte, 256> results_;
};

}  // namespace smalti::kernels
