// Kernels that find positions, or read at them.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "smalti/tensor.h"

namespace smalti::cuda {

/// A kernel cannot throw, so it notes an index that is out of range here, and goes on.
struct BadIndex {
  int64_t index;
  uint32_t length;
  uint32_t is_found;
};

/// x is [outer, length, inner] and y is [outer, count, inner]. Negative positions count from the
/// end.
struct Taking {
  const void* x;
  const int64_t* positions;
  void* y;
  BadIndex* bad;
  uint32_t outer;
  uint32_t length;
  uint32_t inner;
  uint32_t count;
};
void take(cudaStream_t stream, const Taking& job, size_t element_size);

/// As ops::work::LocateRows.
struct RowLocations {
  static constexpr size_t kMostAxes = 8;

  const int64_t* positions;
  int64_t* rows;
  BadIndex* bad;
  uint32_t groups;
  uint32_t groups_per_batch;
  uint32_t axes = 0;
  uint32_t lengths[kMostAxes] = {};
};
void locate_rows(cudaStream_t stream, const RowLocations& job);

/// As ops::work::FindBest, for float32 and the types that int64 holds. NaN is the largest.
struct BestOfRows {
  void* x;
  DType dtype;
  int64_t* positions;
  uint32_t rows;
  uint32_t columns;
  bool is_largest;
  bool is_last;
};
void find_best(cudaStream_t stream, const BestOfRows& job);

}  // namespace smalti::cuda
