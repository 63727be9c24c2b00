// index_copy's kernels. They work on [outer, rows, row_bytes] and on the indexed rows, which are
// [outer, count, row_bytes].
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "smalti/tensor.h"

namespace smalti::cuda {

struct RowIndex {
  int64_t outer;
  int64_t rows;
  int64_t count;
  int64_t row_bytes;
  /// Negative entries count from the end.
  const int64_t* index;
  /// For each row, one more than the last position that names it, or 0.
  unsigned long long* claims;
};

/// Fills the claims, which must be zeros.
void claim_rows(cudaStream_t stream, const RowIndex& at);

/// Overwrites the indexed rows of `whole`, with zeros if `updates` is null.
void replace_rows(cudaStream_t stream, const RowIndex& at, void* whole, const void* updates);

/// Copies them out, with zeros for a position whose row is named again later.
void pick_rows(cudaStream_t stream, const RowIndex& at, const void* whole, void* picked);

/// Adds each row of `whole` to `picked` if it is indexed, and else to `rest`. Either may be null.
void add_rows(cudaStream_t stream, const RowIndex& at, DType dtype, const void* whole, void* rest,
              void* picked);

}  // namespace smalti::cuda
