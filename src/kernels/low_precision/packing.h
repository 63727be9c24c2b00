// Packs B as a tile reads it, a vector's worth of columns at a time.
#pragma once

#include "kernels/activation.h"
#include "kernels/low_precision/tiles.h"

namespace smalti::kernels {

struct PackedVector {
  /// A row of the columns' steps and, for whole weights, one of their sums.
  Rows<float> header;
  /// Each row has four bytes of each column.
  Rows<float> weights;
  int64_t rows;
};

/// The depth is a convolution's taps, each of so many `channels`. It overwrites `weights`.
void pack_whole(Rows<float> weights, int64_t depth, int64_t channels,
                const Quantization& quantization, const Tile& tile, const PackedVector& to);

void pack_bfloat16(Rows<const float> weights, int64_t depth, const PackedVector& to);

}  // namespace smalti::kernels
