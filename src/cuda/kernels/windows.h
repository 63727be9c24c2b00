// Kernels on batches of channels-last images, with a thread for every four numbers that they write.
#pragma once

#include <cuda_runtime.h>

#include "cuda/kernels/stored.h"
#include "kernels/pooling.h"

namespace smalti::cuda {

/// A window's operands. There are fewer than 2^31 numbers in each.
struct Sliding {
  kernels::Window window;
  uint32_t channels = 0;
  /// Of the output, through the whole batch.
  uint32_t pixels = 0;
  Stored input;
  Stored output;
};

/// The filters are laid out as [tap][channel], and each tap is padded to four channels.
void depthwise(cudaStream_t stream, const Sliding& sliding, const float* filters,
               const Epilogue& epilogue);

void pool(cudaStream_t stream, const Sliding& sliding, kernels::Pooling kind);

}  // namespace smalti::cuda
