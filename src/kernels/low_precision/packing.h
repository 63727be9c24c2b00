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

/// Makes whole numbers of the weights, unless they are, and gives each column's step. The depth is
/// a convolution's taps, each of so many `channels`.
void round_weights(Rows<float> weights, int64_t depth, int64_t channels,
                   const Quantization& quantization, float* steps);

/// Of the header, it fills in the sums.
void pack_whole(Rows<const float> weights, int64_t depth, const Tile& tile, const PackedVector& to);

void pack_bfloat16(Rows<const float> weights, int64_t depth, const PackedVector& to);

}  // namespace smalti::kernels
