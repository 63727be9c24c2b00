#include "cuda/kernels/rows.h"

#include "cuda/kernels/launch.cuh"
#include "ops/math/halves.h"

namespace smalti::cuda {
namespace {

__device__ int64_t row_at(const RowIndex& at, int64_t position) {
  return at.index[position] < 0 ? at.index[position] + at.rows : at.index[position];
}

__global__ void claim_kernel(const RowIndex at) {
  const auto position = thread_index<int64_t>();
  if (position >= at.count) return;
  atomicMax(&at.claims[row_at(at, position)], static_cast<unsigned long long>(position) + 1);
}

struct Move {
  RowIndex at;
  void* whole;
  void* indexed;
  /// Whether rows go from the whole to the indexed ones.
  bool picks;
};

/// A thread for each word of the indexed rows.
template <class Word>
__global__ void move_kernel(const Move job) {
  const RowIndex& at = job.at;
  const int64_t words = at.row_bytes / static_cast<int64_t>(sizeof(Word));
  const auto word = thread_index<int64_t>();
  const int64_t matrix = word / words / at.count;
  if (matrix >= at.outer) return;
  const int64_t position = word / words % at.count;
  const int64_t row = row_at(at, position);
  const bool is_last = static_cast<int64_t>(at.claims[row]) == position + 1;
  Word& in_whole = static_cast<Word*>(job.whole)[(matrix * at.rows + row) * words + word % words];
  Word* indexed = static_cast<Word*>(job.indexed);
  if (job.picks) {
    indexed[word] = is_last ? in_whole : Word{};
  } else if (is_last) {
    in_whole = indexed != nullptr ? indexed[word] : Word{};
  }
}

struct alignas(16) WideWord {
  uint64_t halves[2];
};

void move_rows(cudaStream_t stream, const Move& job) {
  const int64_t bytes = job.at.outer * job.at.count * job.at.row_bytes;
  if (job.at.row_bytes % 16 == 0) {
    launch_threads<Move>(stream, move_kernel<WideWord>, bytes / 16, job);
  } else if (job.at.row_bytes % 4 == 0) {
    launch_threads<Move>(stream, move_kernel<uint32_t>, bytes / 4, job);
  } else {
    launch_threads<Move>(stream, move_kernel<uint8_t>, bytes, job);
  }
}

struct Half {
  __device__ void operator+=(Half other) { bits = ops::add_halves(bits, other.bits); }
  uint16_t bits;
};

struct Flag {
  __device__ void operator+=(Flag other) { value = other.value > value ? other.value : value; }
  uint8_t value;
};

struct Add {
  RowIndex at;
  const void* whole;
  void* rest;
  void* picked;
};

/// A thread for each element of the whole.
template <class T>
__global__ void add_kernel(const Add job) {
  const RowIndex& at = job.at;
  const int64_t width = at.row_bytes / static_cast<int64_t>(sizeof(T));
  const auto element = thread_index<int64_t>();
  const int64_t matrix = element / width / at.rows;
  if (matrix >= at.outer) return;
  const int64_t position = static_cast<int64_t>(at.claims[element / width % at.rows]) - 1;
  T* to = static_cast<T*>(position < 0 ? job.rest : job.picked);
  if (to == nullptr) return;
  to[position < 0 ? element : (matrix * at.count + position) * width + element % width] +=
      static_cast<const T*>(job.whole)[element];
}

template <class T>
void add_as(cudaStream_t stream, const Add& job) {
  const int64_t bytes = job.at.outer * job.at.rows * job.at.row_bytes;
  launch_threads<Add>(stream, add_kernel<T>, bytes / static_cast<int64_t>(sizeof(T)), job);
}

}  // namespace

void claim_rows(cudaStream_t stream, const RowIndex& at) {
  launch_threads(stream, claim_kernel, at.count, at);
}

void replace_rows(cudaStream_t stream, const RowIndex& at, void* whole, const void* updates) {
  move_rows(stream, {at, whole, const_cast<void*>(updates), false});
}

void pick_rows(cudaStream_t stream, const RowIndex& at, const void* whole, void* picked) {
  move_rows(stream, {at, const_cast<void*>(whole), picked, true});
}

void add_rows(cudaStream_t stream, const RowIndex& at, DType dtype, const void* whole, void* rest,
              void* picked) {
  const Add job = {at, whole, rest, picked};
  if (dtype == DType::kBool) return add_as<Flag>(stream, job);
  if (dtype == DType::kFloat16) return add_as<Half>(stream, job);
  if (dtype == DType::kFloat32) return add_as<float>(stream, job);
  if (dtype == DType::kFloat64) return add_as<double>(stream, job);
  // Whole numbers wrap, so their sign makes no difference.
  switch (size_of(dtype)) {
    case 1: return add_as<uint8_t>(stream, job);
    case 2: return add_as<uint16_t>(stream, job);
    case 4: return add_as<uint32_t>(stream, job);
    default: return add_as<uint64_t>(stream, job);
  }
}

}  // namespace smalti::cuda
