// Brings rows of a product's left-hand matrix to the form that a tile multiplies.
#pragma once

#include <algorithm>
#include <cmath>

#include "kernels/gemm.h"
#include "kernels/low_precision/tiles.h"

namespace smalti::kernels {

/// Beyond each row, these many bytes may be written, so the next lies that far off.
constexpr int64_t kStagingSlack = 64;

/// Some of A's rows.
struct SomeRows {
  const LeftMatrix& a;
  int64_t all;
  Range rows;
  int64_t depth;
};

/// For a tile of whole numbers, rounds to `grid`, which any levels that A holds are of. If it is
/// absent, each row's own is written to `grids`, with a step that is NaN unless the row is finite.
void stage_rows(const SomeRows& some, Grid grid, const Tile& tile, Rows<std::byte> staged,
                Grid* grids);

/// The least and the greatest of some numbers and 0. A NaN takes the place of one of them.
struct Extent {
  float low;
  float high;
};
Extent extent_of(StoredRows<const float> row, int64_t count);

/// The grid that just spans them. Its step is NaN unless they are finite.
inline Grid grid_spanning(Extent extent) {
  // Its inverse must be finite.
  const float step = std::max(extent.high * (1.0F / 255) - extent.low * (1.0F / 255), 1e-37F);
  if (!std::isfinite(step)) return {NAN, 0};
  return {step, static_cast<float>(static_cast<int>(0.5F - extent.low / step))};
}

/// Rounds a row to the levels of `grid`, or without one to bfloat16.
void narrow(StoredRows<const float> row, int64_t count, Grid grid, std::byte* to);

}  // namespace smalti::kernels
