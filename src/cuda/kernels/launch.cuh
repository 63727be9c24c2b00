// Starting kernels. Each takes one struct.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace smalti::cuda {

void check(cudaError_t status, const char* action);

constexpr int kWarpThreads = 32;
constexpr int kBlockThreads = 256;

struct Blocks {
  int64_t count = 0;
  int threads = kBlockThreads;
  /// What block_memory() holds.
  int shared_bytes = 0;
  /// Whether they may start beside the kernel before them. Then they must wait_for_inputs().
  bool start_early = false;
};

constexpr Blocks blocks_for(int64_t threads, bool start_early = false) {
  return {.count = (threads + kBlockThreads - 1) / kBlockThreads, .start_early = start_early};
}

/// CUDA otherwise loads a kernel when it is first launched.
template <class Job>
cudaFuncAttributes load(void (*kernel)(Job)) {
  cudaFuncAttributes attributes = {};
  check(cudaFuncGetAttributes(&attributes, kernel), "load a kernel");
  return attributes;
}

template <class Job>
void launch(cudaStream_t stream, void (*kernel)(Job), const Blocks& blocks, const Job& job) {
  if (blocks.count == 0) return;
  if (blocks.shared_bytes > 0) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               blocks.shared_bytes),
          "give a kernel its shared memory");
  }
  cudaLaunchAttribute early = {};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(static_cast<unsigned>(blocks.count));
  config.blockDim = dim3(blocks.threads);
  config.dynamicSmemBytes = blocks.shared_bytes;
  config.stream = stream;
  config.attrs = &early;
  config.numAttrs = blocks.start_early && load(kernel).ptxVersion >= 90 ? 1 : 0;
  check(cudaLaunchKernelEx(&config, kernel, job), "launch a kernel");
}

template <class Job>
void launch_blocks(cudaStream_t stream, void (*kernel)(Job), int64_t blocks, const Job& job) {
  launch(stream, kernel, {blocks}, job);
}

/// Rounds up to whole blocks, so the kernel must check its thread_index().
template <class Job>
void launch_threads(cudaStream_t stream, void (*kernel)(Job), int64_t threads, const Job& job) {
  launch(stream, kernel, blocks_for(threads), job);
}

/// Waits until the kernel before this one has finished, and lets the next one start.
__device__ __forceinline__ void wait_for_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

#ifdef __CUDACC__  // The emulation has its own.
__device__ __forceinline__ void* block_memory() {
  extern __shared__ __align__(1024) uint4 memory[];
  return memory;
}
#endif

/// 32 bits where they do, as a GPU divides those several times faster.
template <class Index = uint32_t>
__device__ __forceinline__ Index thread_index() {
  return static_cast<Index>(blockIdx.x) * kBlockThreads + threadIdx.x;
}

}  // namespace smalti::cuda
