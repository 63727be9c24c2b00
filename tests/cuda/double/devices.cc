// Errors, GPUs and the counts.
#include <cstring>
#include <utility>

#include "state.h"

namespace cuda_double {
namespace {

std::mutex mutex;
int gpus = 2;
thread_local cudaError_t last_error = cudaSuccess;
thread_local std::string last_refusal;

}  // namespace

CudaDoubleCounts counts = {};
thread_local int current_gpu = 0;

cudaError_t call(const Work& body) {
  const std::lock_guard lock(mutex);
  try {
    body();
    return cudaSuccess;
  } catch (const OutOfMemory&) {
    return last_error = cudaErrorMemoryAllocation;
  } catch (const SpoiledCapture&) {
    last_refusal = "the capture was spoiled";
    return last_error = cudaErrorStreamCaptureInvalidated;
  } catch (const Refusal& refusal) {
    last_refusal = refusal.what();
    return last_error = cudaErrorUnknown;
  }
}

}  // namespace cuda_double

using namespace cuda_double;

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaErrorMemoryAllocation) return "out of memory";
  return error == cudaErrorNoDevice ? "no CUDA-capable device is detected" : last_refusal.c_str();
}

cudaError_t cudaGetDeviceCount(int* count) {
  call([&] { *count = gpus; });
  return *count > 0 ? cudaSuccess : *count == 0 ? cudaErrorNoDevice : cudaErrorInsufficientDriver;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = {"A test double", 0, 0, size_t{1} << 32};
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_gpu;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  return call([&] {
    expect(device >= 0 && device < gpus, "there is no such GPU");
    current_gpu = device;
  });
}

CudaDoubleCounts cuda_double_counts() {
  const std::lock_guard lock(mutex);
  return counts;
}

void cuda_double_set_gpus(int count) {
  call([&] { gpus = count; });
}
