// A block takes 64 queries and 64 columns of the values, and goes through the keys 64 at a time. It
// keeps each query's greatest score so far, and rescales its sums when that rises.
#include "cuda/kernels/attention.h"

#include <algorithm>
#include <cfloat>

#include "cuda/kernels/quads.cuh"
#include "cuda/kernels/slabs.cuh"

namespace smalti::cuda {
namespace {

constexpr uint32_t kSide = 64;

__host__ __device__ uint32_t tiles_for(uint32_t count) { return (count + kSide - 1) / kSide; }

/// Among the four threads that share a row of sums.
template <class Join>
__device__ float across_row(float value, Join join) {
  value = join(value, __shfl_xor_sync(~0U, value, 1));
  return join(value, __shfl_xor_sync(~0U, value, 2));
}

template <Format kFormat>
class Block {
 public:
  using T = Element<kFormat>;
  using Tile = Sums<kFormat, kSide, kSide, 1>;
  static constexpr uint32_t kPerChunk = kChunkElements<kFormat>;
  static constexpr uint32_t kPerSlab = kPerChunk * kSlabChunks;
  /// For a tile of keys.
  static constexpr uint32_t kSlabs = kSide / kPerSlab;

  struct Memory {
    SlabRow queries[kSide];
    SlabRow keys[kSide];
    SlabRow weights[kSlabs][kSide];
    /// Transposed.
    SlabRow values[kSlabs][kSide];
  };

  __device__ __forceinline__ explicit Block(const Attention& job) : job_(job) {
    uint32_t rest = blockIdx.x;
    const auto take = [&](uint32_t count) {
      const uint32_t taken = rest % count;
      rest /= count;
      return taken;
    };
    first_column_ = take(tiles_for(job.width)) * kSide;
    first_query_ = take(tiles_for(job.query_count)) * kSide;
    for (int axis = 0; axis < Attention::kHeadAxes; ++axis)
      head_[axis] = static_cast<int32_t>(take(job.heads[axis]));
  }

  __device__ __forceinline__ void run() {
#pragma unroll 1
    for (uint32_t first_key = 0; first_key < job_.key_count; first_key += kSide) {
      // The values are on their way while the scores are made.
      Chunk values[kValueChunks];
      read_values(first_key, values);
      Tile scores = scores_of(first_key);
      adjust(first_key, scores);
      weigh(first_key, scores);
      transpose(values);
      wait_for_copies<0>();
      for (uint32_t slab = 0; slab < kSlabs; ++slab)
        sums_.add(memory_.weights[slab], memory_.values[slab], [] {});
    }
    store();
  }

 private:
  /// Two threads share a key's values.
  static constexpr uint32_t kValueChunks = kSide / kPerChunk / 2;

  __device__ __forceinline__ int32_t offset_of(const Attention::Heads& matrices) const {
    int32_t offset = 0;
    for (int axis = 0; axis < Attention::kHeadAxes; ++axis)
      offset += head_[axis] * matrices.strides[axis];
    return offset;
  }

  __device__ __forceinline__ const Chunk* row_of(const Attention::Heads& matrices,
                                                 uint32_t row) const {
    const int32_t offset = offset_of(matrices) + static_cast<int32_t>(row) * matrices.row_stride;
    return reinterpret_cast<const Chunk*>(static_cast<const T*>(matrices.data) + offset);
  }

  __device__ __forceinline__ T& element_of(SlabRow (&slabs)[kSlabs][kSide], uint32_t row,
                                           uint32_t key) const {
    Chunk& chunk = chunk_of(slabs[key / kPerSlab], row, key % kPerSlab / kPerChunk);
    return reinterpret_cast<T*>(chunk.words)[key % kPerChunk];
  }

  /// Rows beyond the last repeat it.
  __device__ __forceinline__ void copy_slab(SlabRow* to, const Attention::Heads& from,
                                            uint32_t first_row, uint32_t rows,
                                            uint32_t first_chunk) const {
    const uint32_t slot = threadIdx.x % kSlabChunks;
    for (uint32_t i = 0; i < kSide; i += kRowsCopied) {
      const uint32_t row = i + threadIdx.x / kSlabChunks;
      begin_copy(chunk_of(to, row, slot), row_of(from, std::min(first_row + row, rows - 1)),
                 first_chunk + slot, first_chunk + slot < job_.chunks);
    }
  }

  __device__ __forceinline__ Tile scores_of(uint32_t first_key) const {
    Tile scores;
#pragma unroll 1
    for (uint32_t chunk = 0; chunk < job_.chunks; chunk += kSlabChunks) {
      if (chunk > 0) __syncthreads();
      if (first_key == 0 || job_.chunks > kSlabChunks)
        copy_slab(memory_.queries, job_.queries, first_query_, job_.query_count, chunk);
      copy_slab(memory_.keys, job_.keys, first_key, job_.key_count, chunk);
      end_group_of_copies();
      wait_for_copies<0>();
      scores.add(memory_.queries, memory_.keys, [] {});
    }
    return scores;
  }

  /// Calls visit(number, row, column).
  template <class Visit>
  __device__ __forceinline__ static void for_each(Tile& tile, Visit visit) {
#pragma unroll
    for (int i = 0; i < Tile::kOwnRows; ++i) {
#pragma unroll
      for (int j = 0; j < Tile::kOwnColumns; ++j) visit(tile.at(i, j), i, Tile::column(j));
    }
  }

  __device__ __forceinline__ uint32_t query_of(int own_row) const {
    return first_query_ + Tile::row(own_row);
  }

  __device__ __forceinline__ void adjust(uint32_t first_key, Tile& scores) const {
    using kernels::Arithmetic;
#pragma unroll 1
    for (int index = 0; index < job_.adjustment_count; ++index) {
      const Attention::Heads& matrices = job_.adjustments[index];
      const float* numbers = static_cast<const float*>(matrices.data) + offset_of(matrices);
      Tile operands;
      for_each(operands, [&](float& operand, int row, uint32_t column) {
        const int32_t query = std::min(query_of(row), job_.query_count - 1);
        const int32_t key = std::min(first_key + column, job_.key_count - 1);
        operand = numbers[query * matrices.row_stride + key * matrices.column_stride];
      });
      const auto apply = [&](auto function) {
#pragma unroll
        for (int i = 0; i < Tile::kOwnRows * Tile::kOwnColumns; ++i)
          function(scores.at(i % 2, i / 2), operands.at(i % 2, i / 2));
      };
      switch (job_.arithmetic[index]) {
        case Arithmetic::kAdd: apply([](float& a, float b) { a += b; }); break;
        case Arithmetic::kMul: apply([](float& a, float b) { a *= b; }); break;
        default: apply([](float& a, float b) { a /= b; });
      }
    }
  }

  /// Leaves the exponentials in shared memory.
  __device__ __forceinline__ void weigh(uint32_t first_key, Tile& scores) {
    float most[] = {most_[0], most_[1]};
    for_each(scores, [&](float& score, int row, uint32_t column) {
      score = first_key + column < job_.key_count ? score * job_.scale : -kernels::kInfinity;
      most[row] = fmaxf(most[row], score);
    });
    const auto exponential = [](float x) { return exp2f(x * 1.44269504F); };
    float factors[2];
    for (int row = 0; row < 2; ++row) {
      most[row] = across_row(most[row], [](float a, float b) { return fmaxf(a, b); });
      factors[row] = exponential(most_[row] - most[row]);
      most_[row] = most[row];
      totals_[row] *= factors[row];
    }
    for_each(sums_, [&](float& sum, int row, uint32_t /*column*/) { sum *= factors[row]; });
    for_each(scores, [&](float score, int row, uint32_t column) {
      const float weight = exponential(score - most[row]);
      totals_[row] += weight;
      T& stored = element_of(memory_.weights, Tile::row(row), column);
      if constexpr (sizeof(T) == sizeof(float)) {
        stored = weight;
      } else {
        stored = narrowed(kStorage<kFormat>, weight);
      }
    });
  }

  __device__ __forceinline__ void read_values(uint32_t first_key, Chunk* to) const {
    const uint32_t key = first_key + threadIdx.x % kSide;
    const Chunk* row = row_of(job_.values, std::min(key, job_.key_count - 1));
    for (uint32_t i = 0; i < kValueChunks; ++i) {
      const uint32_t chunk = first_column_ / kPerChunk + threadIdx.x / kSide * kValueChunks + i;
      to[i] = key < job_.key_count && chunk * kPerChunk < job_.width ? row[chunk] : Chunk{};
    }
  }

  __device__ __forceinline__ void transpose(const Chunk* values) const {
#pragma unroll
    for (uint32_t i = 0; i < kSide / 2; ++i) {
      const uint32_t word = values[i / kPerChunk].words[i % kPerChunk * sizeof(T) / 4];
      T& stored =
          element_of(memory_.values, threadIdx.x / kSide * (kSide / 2) + i, threadIdx.x % kSide);
      if constexpr (sizeof(T) == sizeof(float)) {
        stored = std::bit_cast<float>(word);
      } else {
        stored = word >> (i % 2 * 16);
      }
    }
  }

  __device__ __forceinline__ void store() {
    for (float& total : totals_)
      total = 1 / across_row(total, [](float a, float b) { return a + b; });
    const int32_t offset = offset_of(job_.result);
    for_each(sums_, [&](float sum, int row, uint32_t column) {
      if (query_of(row) >= job_.query_count || first_column_ + column >= job_.width) return;
      const bool is_zeroed = job_.zeroes_masked_rows && !(totals_[row] < kernels::kInfinity);
      set_number({job_.result.data, 0, job_.result_dtype},
                 offset + query_of(row) * job_.result.row_stride + first_column_ + column,
                 is_zeroed ? 0 : sum * totals_[row]);
    });
  }

  const Attention& job_;
  Memory& memory_ = *static_cast<Memory*>(block_memory());
  uint32_t first_column_, first_query_;
  int32_t head_[Attention::kHeadAxes];
  Tile sums_;
  /// Finite, so that a tile whose keys are all masked has weights of 0.
  float most_[2] = {-FLT_MAX, -FLT_MAX};
  float totals_[2] = {};
};

template <Format kFormat>
__global__ void __launch_bounds__(kSlabThreads)
    attention_kernel(const __grid_constant__ Attention job) {
  Block<kFormat> block(job);
  wait_for_inputs();
  block.run();
}

}  // namespace

void attend(cudaStream_t stream, const Attention& attention) {
  int64_t blocks = int64_t{tiles_for(attention.query_count)} * tiles_for(attention.width);
  for (const uint32_t count : attention.heads) blocks *= count;
  with_format(attention.format, [&](auto format) {
    constexpr Format kFormat = decltype(format)::value;
    launch(stream, attention_kernel<kFormat>,
           {blocks, kSlabThreads, sizeof(typename Block<kFormat>::Memory), /*start_early=*/true},
           attention);
  });
}

}  // namespace smalti::cuda
