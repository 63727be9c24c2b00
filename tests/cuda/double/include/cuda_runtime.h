// The part of CUDA that Smalti uses, with CUDA's own names, played by the CPU. See ../double.h.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <type_traits>
#include <utility>

#define __host__
#define __device__
#define __global__
#define __forceinline__ inline
#define __grid_constant__
// Blocks run one at a time. In a section of their own, these can be poisoned between them.
#define __shared__ [[gnu::section("smalti_shared")]] static

struct dim3 {
  dim3(unsigned its_x = 1) : x(its_x) {}
  unsigned x;
};
extern dim3 threadIdx;
extern dim3 blockIdx;

int __syncthreads_count(int predicate, int line = __builtin_LINE());
inline void __syncthreads(int line = __builtin_LINE()) { __syncthreads_count(0, line); }

inline int atomicAdd(int* sum, int term) { return (*sum += term) - term; }
inline unsigned atomicExch(unsigned* word, unsigned value) { return std::exchange(*word, value); }
inline void atomicMax(unsigned long long* most, unsigned long long value) {
  if (value > *most) *most = value;
}

enum cudaError_t {
  cudaSuccess,
  cudaErrorMemoryAllocation,
  cudaErrorInsufficientDriver,
  cudaErrorNoDevice,
  cudaErrorStreamCaptureInvalidated,
  /// Stands for every error by which CUDA would answer a mistake, or for a mistake that it would
  /// miss.
  cudaErrorUnknown,
};
cudaError_t cudaGetLastError();
const char* cudaGetErrorString(cudaError_t error);

struct cudaDeviceProp {
  char name[256];
  int major;
  int minor;
  size_t totalGlobalMem;
};
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaSetDevice(int device);

enum cudaMemoryType { cudaMemoryTypeUnregistered, cudaMemoryTypeHost, cudaMemoryTypeDevice };
struct cudaPointerAttributes {
  cudaMemoryType type;
};
cudaError_t cudaMalloc(void** block, size_t bytes);
cudaError_t cudaMallocHost(void** block, size_t bytes);
cudaError_t cudaFree(void* block);
cudaError_t cudaFreeHost(void* block);
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address);

using cudaStream_t = struct CUstream_st*;
enum cudaStreamFlags { cudaStreamNonBlocking };
enum cudaMemcpyKind { cudaMemcpyDefault };
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, cudaStreamFlags flags);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream);
cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream);

using cudaEvent_t = struct CUevent_st*;
enum cudaEventFlags { cudaEventBlockingSync };
enum cudaEventRecordFlags { cudaEventRecordDefault, cudaEventRecordExternal };
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, cudaEventFlags flags);
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream,
                                     cudaEventRecordFlags flags);
cudaError_t cudaEventSynchronize(cudaEvent_t event);
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end);

using cudaGraph_t = struct CUgraph_st*;
using cudaGraphExec_t = struct CUgraphExec_st*;
enum cudaStreamCaptureMode { cudaStreamCaptureModeThreadLocal };
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long flags);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable);
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream);

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  cudaStream_t stream;
};
struct cudaFuncAttributes {};

namespace cuda_double {
cudaError_t load(const void* kernel);
/// `argument` is null if its padding could not be cleared.
cudaError_t launch(const cudaLaunchConfig_t& config, const void* kernel, const void* argument,
                   size_t argument_bytes, std::function<void()> thread);
}  // namespace cuda_double

template <class Job>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* /*attributes*/, void (*kernel)(Job)) {
  return cuda_double::load(reinterpret_cast<const void*>(kernel));
}

template <class Job>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Job), Job job) {
  static_assert(std::is_trivially_copyable_v<Job> && sizeof(Job) <= 4096);
  const void* argument = nullptr;
#if __has_builtin(__builtin_clear_padding)
  Job unpadded = job;  // a copy, as GCC 12 may clear too much after an array
  __builtin_clear_padding(&unpadded);
  argument = &unpadded;
#endif
  return cuda_double::launch(*config, reinterpret_cast<const void*>(kernel), argument, sizeof job,
                             [=] { kernel(job); });
}
