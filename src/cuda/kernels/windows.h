// Kernels on batches of channels-last images, with a thread for each number that they write.
#pragma once

#include <cuda_runtime.h>

#include "kernels/pooling.h"

namespace smalti::cuda {

/// A window's operands. There are fewer than 2^31 numbers in each.
struct Sliding {
  kernels::Window window;
  /// Of the input.
  uint32_t channels = 0;
  kernels::Rows<const float> input;
  kernels::Rows<float> output;
  /// The output pixels, counted through the batch. `output` starts at the first.
  uint32_t first_pixel = 0;
  uint32_t pixels = 0;
};

/// Writes a row for each pixel: the input under its window, as [group][tap][channel].
void gather_patches(cudaStream_t stream, const Sliding& sliding, uint32_t groups);

/// The filters are laid out as [tap][channel].
void depthwise(cudaStream_t stream, const Sliding& sliding, const float* filters,
               const kernels::Epilogue& epilogue);

void pool(cudaStream_t stream, const Sliding& sliding, kernels::Pooling kind);

/// y = activation(y + bias + residual). Launches nothing if that changes nothing.
void finish(cudaStream_t stream, const kernels::Epilogue& epilogue, kernels::Rows<float> y,
            uint32_t rows, uint32_t columns);

}  // namespace smalti::cuda
