// The matrix product behind MatMul, Gemm and every convolution but the depthwise one.
//
// A is read where it lies, and B is packed. Each output is one chain of multiply-adds in order of
// depth, starting from its bias, so no choice of tiles, blocks or threads can change a bit.
#pragma once

#include "kernels/activation.h"
#include "kernels/panels.h"

namespace smalti::kernels {

/// The left-hand matrix: plain rows, or rows gathered from several runs of the same elements.
struct LeftMatrix {
  StoredRows<const float> plain;
  /// If set, row i is the `runs` runs that start at gathered[run * rows + i] + offset.
  const void* const* gathered = nullptr;
  int64_t runs = 1;
  int64_t offset = 0;
  /// Of levels that were rounded by image.
  Grid grid;
};

struct Gemm {
  LeftMatrix a;
  int64_t rows = 0;
  const Panels& layout;
  const float* packed_b = nullptr;
  /// The panels to compute. `c` and `epilogue` still start at column 0.
  Range panels;
  StoredRows<float> c;
  Epilogue epilogue;
  /// Weights that the caller needs next, to be fetched during the last panel.
  const float* next_b = nullptr;
};

/// How many rows to take at a time, so that they stay in cache while B streams by.
int64_t row_block(const Panels& layout);

/// Whether C may be the residual itself, which saves fetching it. A deeper product keeps partial
/// sums in C, and so does one that rounds its `sums`. The same holds for paired_gemm().
inline bool can_overwrite_residual(const Panels& layout, Grid sums) {
  return layout.depth() <= 512 && !sums;
}

void gemm(const Gemm& product);

}  // namespace smalti::kernels
