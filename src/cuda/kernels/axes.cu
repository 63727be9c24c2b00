#include "cuda/kernels/axes.h"

#include <cmath>

#include "cuda/kernels/launch.cuh"

namespace smalti::cuda {
namespace {

using kernels::Reduction;

__device__ float neutral_for(Reduction reduction) {
  if (reduction == Reduction::kMax) return -kernels::kInfinity;
  if (reduction == Reduction::kMin) return kernels::kInfinity;
  return reduction == Reduction::kProduct ? 1 : 0;
}

__device__ float joined(Reduction reduction, float a, float b) {
  if (reduction == Reduction::kMax) return b > a || std::isnan(b) ? b : a;
  if (reduction == Reduction::kMin) return b < a || std::isnan(b) ? b : a;
  return reduction == Reduction::kProduct ? a * b : a + b;
}

/// Some threads of a block that share one reduction, in a fixed tree. Neighbouring threads read
/// neighbouring numbers: they are in one team if the axis is innermost, and else in different ones.
struct Team {
  /// A power of two.
  uint32_t size;
  bool is_contiguous;

  __host__ __device__ uint32_t per_block() const { return kBlockThreads / size; }
  __device__ uint32_t member() const {
    return is_contiguous ? threadIdx.x % size : threadIdx.x / per_block();
  }
  __device__ uint32_t number() const {
    return blockIdx.x * per_block() +
           (is_contiguous ? threadIdx.x / size : threadIdx.x % per_block());
  }

  /// Gives every member the result. The whole block must call it.
  __device__ float reduce(Reduction reduction, float value) const {
    __shared__ float values[kBlockThreads];
    const uint32_t step = is_contiguous ? 1 : per_block();
    values[threadIdx.x] = value;
    __syncthreads();
    for (uint32_t half = size / 2; half > 0; half /= 2) {
      if (member() < half) {
        values[threadIdx.x] =
            joined(reduction, values[threadIdx.x], values[threadIdx.x + half * step]);
      }
      __syncthreads();
    }
    const float result = values[threadIdx.x - member() * step];
    __syncthreads();
    return result;
  }
};

struct TeamJob {
  AlongAxis axis;
  Team team;
  Reduction reduction;
  const float* scale;
  const float* bias;
  float epsilon;
};

/// One team's numbers. A team beyond the last has none, but still meets the others at barriers.
struct Line {
  __device__ explicit Line(const TeamJob& job)
      : team(job.team),
        exists(team.number() < job.axis.outer * job.axis.inner),
        length(exists ? job.axis.length : 0),
        stride(job.axis.inner),
        first(team.number() / stride * length * stride + team.number() % stride) {}

  /// Calls visit(position along the axis, index in the array) for this member's share.
  template <class Visit>
  __device__ void for_each(Visit visit) const {
    for (uint32_t i = team.member(); i < length; i += team.size) visit(i, first + i * stride);
  }

  template <class Term>
  __device__ float reduce(Reduction reduction, Term term) const {
    float part = neutral_for(reduction);
    for_each([&](uint32_t, uint32_t index) { part = joined(reduction, part, term(index)); });
    return team.reduce(reduction, part);
  }

  __device__ float variance(const float* x, float mean, float count) const {
    const auto square = [&](uint32_t index) { return (x[index] - mean) * (x[index] - mean); };
    return reduce(Reduction::kSum, square) / count;
  }

  Team team;
  bool exists;
  uint32_t length;
  uint32_t stride;
  uint32_t first;
};

__global__ void reduce_kernel(const TeamJob job) {
  const Line line(job);
  float result = line.reduce(job.reduction, [&](uint32_t index) { return job.axis.x[index]; });
  const auto count = static_cast<float>(job.axis.length);
  if (job.reduction == Reduction::kMean) result /= count;
  if (job.reduction == Reduction::kVariance)
    result = line.variance(job.axis.x, result / count, count);
  if (line.exists && job.team.member() == 0) job.axis.y[job.team.number()] = result;
}

__global__ void softmax_kernel(const TeamJob job) {
  const Line line(job);
  const float* x = job.axis.x;
  const float most = line.reduce(Reduction::kMax, [&](uint32_t index) { return x[index]; });
  const auto power = [&](uint32_t index) { return expf(x[index] - most); };
  const float total = line.reduce(Reduction::kSum, power);
  line.for_each([&](uint32_t, uint32_t index) { job.axis.y[index] = power(index) / total; });
}

__global__ void layer_norm_kernel(const TeamJob job) {
  const Line line(job);
  const float* x = job.axis.x;
  const auto count = static_cast<float>(job.axis.length);
  const float mean = line.reduce(Reduction::kSum, [&](uint32_t index) { return x[index]; }) / count;
  const float factor = 1 / sqrtf(line.variance(x, mean, count) + job.epsilon);
  line.for_each([&](uint32_t i, uint32_t index) {
    job.axis.y[index] =
        fmaf((x[index] - mean) * factor, job.scale[i], job.bias != nullptr ? job.bias[i] : 0);
  });
}

__global__ void blend_kernel(const Blend job) {
  const auto& [x, y, outer, length, inner] = job.axis;
  const uint32_t matrix = thread_index() / inner / job.outputs;
  if (matrix >= outer) return;
  const uint32_t first_tap = thread_index() / inner % job.outputs * job.taps;
  const float* column = x + matrix * length * inner + thread_index() % inner;
  float sum = 0;
  for (uint32_t tap = first_tap; tap < first_tap + job.taps; ++tap) {
    sum += job.weights[tap] * column[job.positions[tap] * inner];
  }
  y[thread_index()] = sum;
}

/// A team's size depends on the length alone, so that a sum does not depend on the batch.
void launch_teams(cudaStream_t stream, void (*kernel)(TeamJob), TeamJob job) {
  constexpr uint32_t kTermsPerMember = 8;
  constexpr uint32_t kLeastInARow = 8;  // a sector of memory
  job.team = {1, job.axis.inner == 1};
  const uint32_t largest = job.team.is_contiguous ? kBlockThreads : kBlockThreads / kLeastInARow;
  while (job.team.size < largest && job.team.size * kTermsPerMember < job.axis.length) {
    job.team.size *= 2;
  }
  launch_threads(stream, kernel, int64_t{job.axis.outer} * job.axis.inner * job.team.size, job);
}

}  // namespace

void reduce(cudaStream_t stream, const AlongAxis& axis, Reduction reduction) {
  launch_teams(stream, reduce_kernel, {.axis = axis, .reduction = reduction});
}

void softmax(cudaStream_t stream, const AlongAxis& axis) {
  launch_teams(stream, softmax_kernel, {.axis = axis});
}

void layer_norm(cudaStream_t stream, const AlongAxis& axis, const float* scale, const float* bias,
                float epsilon) {
  launch_teams(stream, layer_norm_kernel,
               {.axis = axis, .scale = scale, .bias = bias, .epsilon = epsilon});
}

void blend(cudaStream_t stream, const Blend& job) {
  launch_threads(stream, blend_kernel, int64_t{job.axis.outer} * job.outputs * job.axis.inner, job);
}

}  // namespace smalti::cuda
