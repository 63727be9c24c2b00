// Where the best of some numbers lies. NaN is the largest, and the two zeros are equal.
#pragma once

#include "kernels/activation.h"

namespace smalti::kernels {

struct Ranking {
  bool largest;
  /// Whether the last of equals wins, and not the first.
  bool last;
};

// T is float, double or int64_t. Positions must fit in 31 bits.

/// For rows of at least 16.
template <class T>
void best_of_rows(Ranking how, Rows<const T> x, int64_t rows, int64_t columns, int64_t* y);
template <class T>
void best_of_columns(Ranking how, Rows<const T> x, int64_t rows, int64_t columns, int64_t* y);

}  // namespace smalti::kernels
