// Kernels that compute each element from the same element of their inputs, whatever the strides.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>

#include "kernels/arithmetic.h"
#include "kernels/functions/scalar.h"
#include "smalti/tensor.h"

namespace smalti::cuda {

/// Operands of one shape, the output first. Those that a kernel does not need are null.
struct Strided {
  static constexpr int kMostOperands = 4;
  static constexpr int kMostAxes = 8;

  struct Axis {
    uint32_t size = 1;
    /// In elements.
    int32_t strides[kMostOperands] = {};
  };

  void* data[kMostOperands] = {};
  DType dtypes[kMostOperands] = {};
  /// Innermost first.
  Axis axes[kMostAxes];
  int rank = 0;
  uint32_t count = 1;
};

// As ops::work's Copy, Convert, Select and Map. The last is for float32 and the types that int64
// holds.
void copy_elements(cudaStream_t stream, const Strided& operands);
void convert_elements(cudaStream_t stream, const Strided& operands);
void select_elements(cudaStream_t stream, const Strided& operands);
void map_elements(cudaStream_t stream, const Strided& operands, kernels::Scalar function);

void activate(cudaStream_t stream, const Strided& operands, const kernels::Activation& activation);

void combine(cudaStream_t stream, const Strided& operands, kernels::Arithmetic arithmetic,
             const kernels::Activation& activation);

/// Turns a batch norm's four vectors into a factor and a term for each channel.
struct Statistics {
  float* scale;
  float* shift;
  const float* gamma;
  const float* beta;
  const float* mean;
  const float* variance;
  float epsilon;
  uint32_t channels;
};
void fold_statistics(cudaStream_t stream, const Statistics& job);

}  // namespace smalti::cuda
