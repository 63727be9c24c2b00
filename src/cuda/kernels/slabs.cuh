// Products of slabs: some rows of a matrix in shared memory, 128 bytes of each. Each instruction
// of the tensor cores has a plain twin here, for older GPUs and for the emulation.
#pragma once

#include <bit>
#include <type_traits>

#include "cuda/kernels/format.h"
#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/stored.h"
#include "cuda/kernels/warpgroup.cuh"

namespace smalti::cuda {

constexpr int kSlabChunks = 8;
/// Of a block that multiplies slabs.
constexpr int kSlabThreads = 128;
/// Its threads copy so many rows at once, a chunk each.
constexpr int kRowsCopied = kSlabThreads / kSlabChunks;

/// Calls `use` with the format as a std::integral_constant.
template <class Use>
void with_format(Format format, Use use) {
  switch (format) {
    case Format::kFloat32: return use(std::integral_constant<Format, Format::kFloat32>());
    case Format::kTf32: return use(std::integral_constant<Format, Format::kTf32>());
    case Format::kBfloat16: return use(std::integral_constant<Format, Format::kBfloat16>());
    case Format::kFloat16: return use(std::integral_constant<Format, Format::kFloat16>());
  }
}

template <Format kFormat>
constexpr DType kStorage = kFormat == Format::kBfloat16  ? kBfloat16
                           : kFormat == Format::kFloat16 ? DType::kFloat16
                                                         : DType::kFloat32;
template <Format kFormat>
using Element = std::conditional_t<kStorage<kFormat> == DType::kFloat32, float, uint16_t>;
template <Format kFormat>
constexpr int kChunkElements = sizeof(Chunk) / sizeof(Element<kFormat>);

#ifdef __CUDA_ARCH__
constexpr int kArchitecture = __CUDA_ARCH__;
#else
constexpr int kArchitecture = 0;
#endif
/// float32 takes three products in TF32, which is a gain only on the A100, H100 and B200.
template <Format kFormat>
constexpr bool kUsesTensorCores = kArchitecture >= 800 &&
                                  (kFormat != Format::kFloat32 ||
                                   (kArchitecture % 100 == 0 && kArchitecture <= 1000));

/// Each row has its chunks in another order, so that a column of them meets all banks.
struct SlabRow {
  Chunk chunks[kSlabChunks];
};
template <class Row>
__device__ __forceinline__ auto& chunk_of(Row* slab, uint32_t row, uint32_t chunk) {
  return slab[row].chunks[chunk ^ (row % kSlabChunks)];
}

/// Begins to copy from[index], or zeros if that does not exist.
__device__ __forceinline__ void begin_copy(Chunk& to, const Chunk* from, uint32_t index,
                                           bool exists) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                   static_cast<uint32_t>(__cvta_generic_to_shared(&to))),
               "l"(from + (exists ? index : 0)), "r"(exists ? 16 : 0));
#else
  to = exists ? from[index] : Chunk{};
#endif
}

__device__ __forceinline__ void end_group_of_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;");
#endif
}

/// For all that the block has written to slabs, but the latest groups of copies.
template <int kLatest>
__device__ __forceinline__ void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kLatest) : "memory");
#endif
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  warpgroup::publish();
#endif
  __syncthreads();
}

__device__ __forceinline__ void prefetch_to_l2([[maybe_unused]] const void* address) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

/// To the nearest with ten bits of fraction. What is not finite becomes the largest.
__device__ __forceinline__ float leading_bits(float x) {
  constexpr float kLargest = 0x1.ffcp127F;
  const auto bits = std::bit_cast<uint32_t>(fminf(fmaxf(x, -kLargest), kLargest));
  return std::bit_cast<float>((bits + 0x1000) & ~0x1FFFU);
}

/// A block's sums. Its warps take bands of 16 rows in turn, at most kMostAcross of them side by
/// side. A thread has two rows of each band, and two of every eight columns.
template <Format kFormat, int kRows, int kColumns, int kMostAcross>
class Sums {
  static constexpr bool kAsWarpgroup =
      warpgroup::kExists && sizeof(Element<kFormat>) == 2 && kRows >= 64;
  static constexpr int kAcross = kAsWarpgroup ? 1 : kMostAcross;
  static constexpr int kRowsATurn = 16 * kSlabThreads / kWarpThreads / kAcross;
  static constexpr int kBands = kRows / kRowsATurn;

 public:
  static constexpr int kOwnRows = 2 * kBands;
  static constexpr int kOwnColumns = kColumns / kAcross / 4;

  __device__ static uint32_t row(int own) {
    return top() + own / 2 * kRowsATurn + own % 2 * 8 + lane() / 4;
  }
  __device__ static uint32_t column(int own) {
    return left() + own / 2 * 8 + lane() % 4 * 2 + own % 2;
  }
  __device__ float& at(int own_row, int own_column) {
    return values_[own_row / 2][own_column / 2][own_row % 2 * 2 + own_column % 2];
  }

  /// Adds the product of a with the transpose of b, and calls `meanwhile`, which must leave all
  /// three alone.
  template <class Meanwhile>
  __device__ __forceinline__ void add(const SlabRow* a, const SlabRow* b, Meanwhile meanwhile) {
    if constexpr (kAsWarpgroup) {
      add_as_warpgroup(a, b, meanwhile);
    } else if constexpr (kUsesTensorCores<kFormat>) {
      meanwhile();
#pragma unroll
      for (int chunk = 0; chunk < kSlabChunks; chunk += 2) add_two_chunks(a, b, chunk);
    } else {
      meanwhile();
#pragma unroll 1
      for (int chunk = 0; chunk < kSlabChunks; ++chunk) add_plainly(a, b, chunk);
    }
  }

 private:
  static constexpr int kDepth = kChunkElements<kFormat>;

  __device__ static uint32_t lane() { return threadIdx.x % kWarpThreads; }
  __device__ static uint32_t top() { return threadIdx.x / kWarpThreads / kAcross * 16; }
  __device__ static uint32_t left() {
    return threadIdx.x / kWarpThreads % kAcross * (kColumns / kAcross);
  }

  __device__ __forceinline__ static void unpack(const Chunk chunk, float (&to)[kDepth]) {
    for (int k = 0; k < kDepth; ++k) {
      if constexpr (kDepth == 8) {
        to[k] = widened(kStorage<kFormat>, chunk.words[k / 2] >> (k % 2 * 16));
      } else {
        to[k] = std::bit_cast<float>(chunk.words[k]);
        if (kFormat == Format::kTf32 && std::isfinite(to[k])) to[k] = leading_bits(to[k]);
      }
    }
  }

  __device__ __forceinline__ void add_plainly(const SlabRow* a, const SlabRow* b, int chunk) {
    float factors[kOwnRows][kDepth];
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) unpack(chunk_of(a, row(i), chunk), factors[i]);
#pragma unroll
    for (int j = 0; j < kOwnColumns; ++j) {
      float right[kDepth];
      unpack(chunk_of(b, column(j), chunk), right);
#pragma unroll
      for (int i = 0; i < kOwnRows; ++i) {
        for (int k = 0; k < kDepth; ++k) at(i, j) = fmaf(factors[i][k], right[k], at(i, j));
      }
    }
  }

#if __CUDA_ARCH__ >= 800
  /// Two chunks of sixteen rows, spread over the warp.
  struct Fragment {
    __device__ __forceinline__ explicit Fragment(const Chunk& own) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(high[0]), "=r"(high[1]), "=r"(high[2]), "=r"(high[3])
                   : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(&own)))
                   : "memory");
      for (int i = 0; i < 4; ++i) {
        const float x = __uint_as_float(high[i]);
        if (kFormat == Format::kTf32) asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(high[i]) : "f"(x));
        if (kFormat == Format::kFloat32) high[i] = __float_as_uint(leading_bits(x));
        low[i] = __float_as_uint(x - __uint_as_float(high[i]));
      }
    }
    Fragment() = default;

    uint32_t high[4];
    /// For float32: what rounding to TF32 has left over.
    uint32_t low[4];
  };

  __device__ __forceinline__ static void mma(float (&sums)[4], const uint32_t* a,
                                             const uint32_t* b) {
#define SMALTI_MMA(kind)                                           \
  asm("mma.sync.aligned." kind                                     \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "        \
      "{%0, %1, %2, %3};"                                          \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
    if constexpr (kFormat == Format::kBfloat16) {
      SMALTI_MMA("m16n8k16.row.col.f32.bf16.bf16");
    } else if constexpr (kFormat == Format::kFloat16) {
      SMALTI_MMA("m16n8k16.row.col.f32.f16.f16");
    } else {
      SMALTI_MMA("m16n8k8.row.col.f32.tf32.tf32");
    }
#undef SMALTI_MMA
  }

  __device__ __forceinline__ static void multiply(float (&sums)[4], const Fragment& a,
                                                  const Fragment& b, int half) {
    if constexpr (kFormat == Format::kFloat32) {
      // Tensor cores round their sums towards zero, so long ones are added up outside them.
      float part[4] = {};
      mma(part, a.low, b.high + 2 * half);
      mma(part, a.high, b.low + 2 * half);
      mma(part, a.high, b.high + 2 * half);
      for (int i = 0; i < 4; ++i) sums[i] += part[i];
    } else {
      mma(sums, a.high, b.high + 2 * half);
    }
  }

  __device__ __forceinline__ void add_two_chunks(const SlabRow* a, const SlabRow* b, int chunk) {
    Fragment bands[kBands];
#pragma unroll
    for (int i = 0; i < kBands; ++i)
      bands[i] = Fragment(chunk_of(a + top() + i * kRowsATurn, lane() % 16, chunk + lane() / 16));
#pragma unroll
    for (int j = 0; j < kOwnColumns / 4; ++j) {
      const Fragment right(
          chunk_of(b + left() + j * 16, lane() % 8 + lane() / 16 * 8, chunk + lane() / 8 % 2));
#pragma unroll
      for (int i = 0; i < kBands; ++i) {
        multiply(values_[i][2 * j], bands[i], right, 0);
        multiply(values_[i][2 * j + 1], bands[i], right, 1);
      }
    }
  }
#else
  __device__ void add_two_chunks(const SlabRow* a, const SlabRow* b, int chunk);
#endif

  template <class Meanwhile>
  __device__ __forceinline__ void add_as_warpgroup(const SlabRow* a, const SlabRow* b,
                                                   Meanwhile meanwhile) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    const auto pin = [&] {
#pragma unroll
      for (int i = 0; i < kOwnRows * kOwnColumns; ++i)
        warpgroup::pin(at(i % kOwnRows, i / kOwnRows));
    };
    const uint64_t left = warpgroup::descriptor_of(a), right = warpgroup::descriptor_of(b);
    pin();
    warpgroup::begin();
#pragma unroll
    for (int chunk = 0; chunk < kSlabChunks; chunk += 2) {
#pragma unroll
      for (int i = 0; i < kBands; ++i)
        warpgroup::add<kFormat>(values_[i], left + i * kRowsATurn * kSlabChunks + chunk,
                                right + chunk);
    }
    warpgroup::commit();
    meanwhile();
    warpgroup::wait();
    pin();
#endif
  }

  float values_[kBands][kOwnColumns / 2][4] = {};
};

}  // namespace smalti::cuda
