// Where the best of some floats lies. NaN is the largest, and the two zeros are equal.
#pragma once

#include "kernels/activation.h"

namespace smalti::kernels {

struct Ranking {
  bool largest;
  /// Whether the last of equals wins, and not the first.
  bool last;
};

// Positions must fit in 31 bits.

/// For rows of at least 16.
void best_of_rows(Ranking how, Rows<const float> x, int64_t rows, int64_t columns, int64_t* y);
void best_of_columns(Ranking how, Rows<const float> x, int64_t rows, int64_t columns, int64_t* y);

}  // namespace smalti::kernels
