// Kernels that work along one axis of a dense float32 array.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "kernels/reduction.h"

namespace smalti::cuda {

/// x is [outer, length, inner].
struct AlongAxis {
  const float* x;
  float* y;
  uint32_t outer;
  uint32_t length;
  uint32_t inner;
};

/// y is [outer, inner].
void reduce(cudaStream_t stream, const AlongAxis& axis, kernels::Reduction reduction);

// For these two, y has the shape of x, and `inner` is 1.
void softmax(cudaStream_t stream, const AlongAxis& axis);
/// `bias` may be null.
void layer_norm(cudaStream_t stream, const AlongAxis& axis, const float* scale, const float* bias,
                float epsilon);

/// y is [outer, outputs, inner]. Each output mixes `taps` positions.
struct Blend {
  AlongAxis axis;
  const int64_t* positions;
  const float* weights;
  uint32_t outputs;
  uint32_t taps;
};
void blend(cudaStream_t stream, const Blend& job);

}  // namespace smalti::cuda
