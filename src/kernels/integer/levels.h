// Rounds rows of a product's left-hand matrix to the levels that a tile multiplies.
#pragma once

#include "kernels/gemm.h"
#include "kernels/integer/tiles.h"

namespace smalti::kernels {

/// Beyond the last row, these many bytes may be written.
constexpr int64_t kLevelsSlack = 64;

/// Writes each row's grid too. That is `grid` if there is one. A row with a NaN or an infinity
/// otherwise gets a step that is NaN.
void round_to_levels(const Gemm& product, Range rows, Grid grid, const IntegerTile& tile,
                     Rows<std::byte> levels, Grid* grids);

}  // namespace smalti::kernels
