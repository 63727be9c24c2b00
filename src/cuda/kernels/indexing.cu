#include "cuda/kernels/indexing.h"

#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/types.cuh"

namespace smalti::cuda {
namespace {

/// Negative if it is out of range.
__device__ int64_t checked(int64_t index, uint32_t length, BadIndex* bad) {
  if (index >= -int64_t{length} && index < length) return index < 0 ? index + length : index;
  // Only the first thread to come tells of its index.
  if (atomicExch(&bad->is_found, 1U) == 0) {
    bad->index = index;
    bad->length = length;
  }
  return -1;
}

template <class T>
__global__ void take_kernel(const Taking job) {
  const uint32_t matrix = thread_index() / job.inner / job.count;
  if (matrix >= job.outer) return;
  const int64_t row =
      checked(job.positions[thread_index() / job.inner % job.count], job.length, job.bad);
  const int64_t at = (matrix * job.length + row) * job.inner + thread_index() % job.inner;
  static_cast<T*>(job.y)[thread_index()] = row < 0 ? 0 : static_cast<const T*>(job.x)[at];
}

__global__ void locate_kernel(const __grid_constant__ RowLocations job) {
  const uint32_t group = thread_index();
  if (group >= job.groups) return;
  int64_t row = group / job.groups_per_batch;
  for (uint32_t axis = 0; axis < job.axes; ++axis) {
    const uint32_t length = job.lengths[axis];
    row = row * length + checked(job.positions[group * job.axes + axis], length, job.bad);
  }
  job.rows[group] = row;
}

template <class T>
__device__ bool is_below(T a, T b) {
  return a < b || (kernels::is_nan(b) && !kernels::is_nan(a));
}

template <class T>
__global__ void best_kernel(const BestOfRows job) {
  if (thread_index() >= job.rows) return;
  const uint32_t first = thread_index() * job.columns;
  uint32_t found = 0;
  T best = load_as<T>(job.x, job.dtype, first);
  for (uint32_t column = 1; column < job.columns; ++column) {
    const T value = load_as<T>(job.x, job.dtype, first + column);
    const bool is_worse = job.is_largest ? is_below(value, best) : is_below(best, value);
    if (is_worse || !(job.is_last || is_below(value, best) || is_below(best, value))) continue;
    found = column;
    best = value;
  }
  job.positions[thread_index()] = found;
}

}  // namespace

void take(cudaStream_t stream, const Taking& job, size_t element_size) {
  const auto kernel = for_size(element_size, take_kernel<uint8_t>, take_kernel<uint16_t>,
                               take_kernel<uint32_t>, take_kernel<uint64_t>);
  launch_threads(stream, kernel, int64_t{job.outer} * job.count * job.inner, job);
}

void locate_rows(cudaStream_t stream, const RowLocations& job) {
  launch_threads(stream, locate_kernel, job.groups, job);
}

void find_best(cudaStream_t stream, const BestOfRows& job) {
  launch_threads(stream, job.dtype == DType::kFloat32 ? best_kernel<float> : best_kernel<int64_t>,
                 job.rows, job);
}

}  // namespace smalti::cuda
