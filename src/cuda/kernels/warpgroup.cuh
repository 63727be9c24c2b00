// Hopper's products, in which four warps multiply straight from shared memory while they go on with
// other work. Only code for "90a" has them.
#pragma once

#include <cstdint>

#include "cuda/kernels/format.h"

namespace smalti::cuda::warpgroup {

#ifndef __CUDA_ARCH_FEAT_SM90_ALL
constexpr bool kExists = false;
#else
constexpr bool kExists = true;

/// Lets the tensor cores see what this thread has put in shared memory. A barrier must follow.
__device__ __forceinline__ void publish() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ __forceinline__ void begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ __forceinline__ void commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}
__device__ __forceinline__ void wait() {
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
}

/// Keeps the compiler from using a sum on the wrong side of those.
__device__ __forceinline__ void pin(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }

/// Of rows of 128 bytes, swizzled in groups of eight. It counts in chunks.
__device__ __forceinline__ uint64_t descriptor_of(const void* slab) {
  constexpr uint64_t kLayout = uint64_t{1} << 62 | uint64_t{64} << 32 | 1 << 16;
  return kLayout | (__cvta_generic_to_shared(slab) & 0x3FFFF) / sizeof(Chunk);
}

#define SMALTI_4(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
#define SMALTI_16(i) SMALTI_4(i), SMALTI_4(i + 1), SMALTI_4(i + 2), SMALTI_4(i + 3)
#define SMALTI_FROM_0 "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define SMALTI_FROM_16 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define SMALTI_FROM_32 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"
#define SMALTI_FROM_48 ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define SMALTI_WGMMA(shape, operands, ...)                                                         \
  if constexpr (kFormat == Format::kBfloat16) {                                                    \
    asm volatile("wgmma.mma_async.sync.aligned." shape ".f32.bf16.bf16 " operands                  \
                 ", 1, 1, 1, 0, 0;"                                                                \
                 : __VA_ARGS__                                                                     \
                 : "l"(a), "l"(b));                                                                \
  } else {                                                                                         \
    asm volatile("wgmma.mma_async.sync.aligned." shape ".f32.f16.f16 " operands ", 1, 1, 1, 0, 0;" \
                 : __VA_ARGS__                                                                     \
                 : "l"(a), "l"(b));                                                                \
  }

/// Begins to add the product of two chunks of a's 64 rows and of b's 8 * kEights.
template <Format kFormat, int kEights>
__device__ __forceinline__ void add(float (&sums)[kEights][4], uint64_t a, uint64_t b) {
  if constexpr (kEights == 4) {
    SMALTI_WGMMA("m64n32k16", SMALTI_FROM_0 "}, %16, %17", SMALTI_16(0))
  } else if constexpr (kEights == 8) {
    SMALTI_WGMMA("m64n64k16", SMALTI_FROM_0 SMALTI_FROM_16 "}, %32, %33", SMALTI_16(0),
                 SMALTI_16(4))
  } else {
    static_assert(kEights == 16);
    SMALTI_WGMMA("m64n128k16",
                 SMALTI_FROM_0 SMALTI_FROM_16 SMALTI_FROM_32 SMALTI_FROM_48 "}, %64, %65",
                 SMALTI_16(0), SMALTI_16(4), SMALTI_16(8), SMALTI_16(12))
  }
}
#endif

}  // namespace smalti::cuda::warpgroup
