// Hardware finds no stream in rows with gaps between them, and runs too little ahead of a burst.
#pragma once

#include "base/os/memory.h"
#include "kernels/activation.h"

namespace smalti::kernels {

/// More floats than this are likely to come from main memory.
constexpr int64_t kFarFloats = 1 << 20;

inline bool is_far_with_gaps(Rows<const float> matrix, int64_t rows, int64_t columns) {
  return matrix.stride > columns && matrix.stride * rows > kFarFloats;
}

/// Brings some rows into L2. They may lie past the matrix's end.
inline void prefetch_rows(StoredRows<const float> first, int64_t rows, int64_t columns) {
  asm volatile("");  // GCC drops the calls of a function that only prefetches.
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t at = 0; at < columns * first.size; at += int64_t{kCacheLine})
      __builtin_prefetch(first.row(row) + at, 0, 2);
  }
}

}  // namespace smalti::kernels
