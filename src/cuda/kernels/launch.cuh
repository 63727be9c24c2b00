// Starting kernels. Each takes one struct, and runs in blocks of one size.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace smalti::cuda {

void check(cudaError_t status, const char* action);

constexpr int kBlockThreads = 256;

template <class Job>
void launch_blocks(cudaStream_t stream, void (*kernel)(Job), int64_t blocks, const Job& job) {
  if (blocks == 0) return;
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(static_cast<unsigned>(blocks));
  config.blockDim = dim3(kBlockThreads);
  config.stream = stream;
  check(cudaLaunchKernelEx(&config, kernel, job), "launch a kernel");
}

/// Rounds up to whole blocks, so the kernel must check its thread_index().
template <class Job>
void launch_threads(cudaStream_t stream, void (*kernel)(Job), int64_t threads, const Job& job) {
  launch_blocks(stream, kernel, (threads + kBlockThreads - 1) / kBlockThreads, job);
}

/// 32 bits where they do, as a GPU divides those several times faster.
template <class Index = uint32_t>
__device__ __forceinline__ Index thread_index() {
  return static_cast<Index>(blockIdx.x) * kBlockThreads + threadIdx.x;
}

/// CUDA otherwise loads a kernel when it is first launched.
template <class Job>
void load(void (*kernel)(Job)) {
  cudaFuncAttributes attributes = {};
  check(cudaFuncGetAttributes(&attributes, kernel), "load a kernel");
}

}  // namespace smalti::cuda
