// The products of Winograd's F(4,3), with the filters transformed in registers as they are used.
//
// Where tiles are few, main memory sets the pace, and these weights are a quarter of the size. The
// operations and their order are those of transform_filters() and gemm(), and so are the bits.
#pragma once

#include "kernels/conv/winograd_transforms.h"
#include "kernels/panels.h"

namespace smalti::kernels {

/// Tiles are multiplied in groups of these many.
constexpr int64_t kCompactGroup = 4;

/// How one group's inputs lie: as [vector of channels][point][tile][lane].
inline Planes compact_inputs(float* group) {
  return {{group, lanes()}, kCompactGroup * lanes(), 36 * kCompactGroup};
}

struct CompactProduct {
  /// One group after another.
  const float* inputs = nullptr;
  int64_t groups = 0;
  /// The input channels and the output ones to compute. Both are whole vectors.
  int64_t depth = 0;
  Range columns;
  /// As [vector of columns][channel][tap][lane]. Like `products`, it starts at column 0.
  const float* filters = nullptr;
  Planes products;
};

void multiply_compact(const CompactProduct& product);

}  // namespace smalti::kernels
