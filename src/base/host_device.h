#pragma once

/// Marks arithmetic that the CPU and CUDA share. Its bits agree as long as neither compiler fuses
/// or approximates: -ffp-contract=off, and nvcc's -fmad=false.
#ifdef __CUDACC__
#define SMALTI_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define SMALTI_HOST_DEVICE [[gnu::always_inline]] inline
#endif
