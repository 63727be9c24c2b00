// Attention whose scores never leave the multiprocessor.
#pragma once

#include <cuda_runtime.h>

#include "cuda/kernels/format.h"
#include "cuda/kernels/stored.h"
#include "kernels/arithmetic.h"

namespace smalti::cuda {

/// As ops::work::Attend.
struct Attention {
  static constexpr int kHeadAxes = 4;
  static constexpr int kMostAdjustments = 3;

  /// A matrix for each head. Strides are in elements, and the heads' innermost axis comes first.
  struct Heads {
    void* data = nullptr;
    int32_t row_stride = 0;
    int32_t column_stride = 0;
    int32_t strides[kHeadAxes] = {};
  };

  Format format = Format::kFloat32;
  DType result_dtype = DType::kFloat32;
  uint32_t heads[kHeadAxes] = {1, 1, 1, 1};
  uint32_t query_count = 0;
  uint32_t key_count = 0;
  /// Of a query or a key.
  uint32_t chunks = 0;
  /// Of the result. The values may have padding beyond it.
  uint32_t width = 0;
  /// Each has a row for each token.
  Heads queries, keys, values, result;

  float scale = 1;
  bool zeroes_masked_rows = false;
  int adjustment_count = 0;
  kernels::Arithmetic arithmetic[kMostAdjustments] = {};
  Heads adjustments[kMostAdjustments];
};

void attend(cudaStream_t stream, const Attention& attention);

}  // namespace smalti::cuda
