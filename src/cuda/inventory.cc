#include "cuda/runtime.h"

void smalti_cuda_list_gpus(std::vector<smalti::GpuInfo>& gpus) {
  using smalti::cuda::check;
  for (int ordinal = 0; ordinal < smalti::cuda::gpu_count(); ++ordinal) {
    cudaDeviceProp properties = {};
    check(cudaGetDeviceProperties(&properties, ordinal), "describe the GPU");
    gpus.push_back({properties.name, properties.major, properties.minor,
                    static_cast<int64_t>(properties.totalGlobalMem)});
  }
}
