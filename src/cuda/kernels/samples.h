// From decoded pixels to one sample of a model's input, in one launch.
#pragma once

#include <cuda_runtime.h>

#include "cuda/kernels/resize.h"
#include "image/recipe/tensor_format.h"

namespace smalti::cuda {

struct SampleJob {
  Resize resize;
  const int32_t* taps;
  /// On the GPU.
  const image::TensorFormat* format;
  /// Where the resized image lies in the sample before any flip.
  int32_t left, top, right, bottom;
  bool transposes;
  bool flips;
  void* out;
};

void write_sample(cudaStream_t stream, const SampleJob& job, int64_t pixels);
void load_sample_kernel();

}  // namespace smalti::cuda
