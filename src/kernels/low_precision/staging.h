// Brings rows of a product's left-hand matrix to the form that a tile multiplies.
#pragma once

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

/// Rounds floats to the levels of `grid`, or without one to bfloat16.
void narrow(const float* from, int64_t count, Grid grid, std::byte* to);

}  // namespace smalti::kernels
