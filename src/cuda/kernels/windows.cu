#include "cuda/kernels/windows.h"

#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/quads.cuh"

namespace smalti::cuda {
namespace {

using kernels::Pooling;

__host__ __device__ uint32_t quads_of(const Sliding& sliding) { return (sliding.channels + 3) / 4; }

/// A thread's output pixel and channels.
struct Spot {
  __device__ explicit Spot(const Sliding& sliding)
      : pixel(thread_index() / quads_of(sliding)), quad(thread_index() % quads_of(sliding)) {
    const auto width = static_cast<uint32_t>(sliding.window.x.output);
    const auto height = static_cast<uint32_t>(sliding.window.y.output);
    x = pixel % width;
    y = pixel / width % height;
    image = pixel / width / height;
    taps_y = sliding.window.y.taps_inside(y);
    taps_x = sliding.window.x.taps_inside(x);
  }

  /// Calls visit(tap, numbers) for the taps that are inside the image.
  template <class Visit>
  __device__ __forceinline__ void for_each_tap(const Sliding& sliding, Visit visit) const {
    const kernels::WindowAxis& down = sliding.window.y;
    const kernels::WindowAxis& across = sliding.window.x;
    const auto count = static_cast<uint32_t>(taps_x.size());
    const auto step = static_cast<uint32_t>(across.dilation);
    Columns(sliding.input, 4 * quad, sliding.channels).with_reader([&](auto read) {
      for (int64_t i = taps_y.begin; i < taps_y.end; ++i) {
        const uint32_t tap = i * across.kernel + taps_x.begin;
        const uint32_t first = (image * down.input + down.position(y, i)) * across.input +
                               across.position(x, taps_x.begin);
#pragma unroll 3
        for (uint32_t j = 0; j < count; ++j) visit(tap + j, read(first + j * step));
      }
    });
  }

  uint32_t pixel, quad, image, y, x;
  Range taps_y, taps_x;
};

struct Depthwise {
  Sliding sliding;
  const Quad* filters;
  Epilogue epilogue;
};

__global__ void depthwise_kernel(const Depthwise job) {
  const Sliding& sliding = job.sliding;
  const Spot at(sliding);
  wait_for_inputs();
  if (at.pixel >= sliding.pixels) return;
  Quad sums = {};
  at.for_each_tap(sliding, [&](uint32_t tap, const Quad& x) {
    const Quad filter = job.filters[tap * quads_of(sliding) + at.quad];
    for (int i = 0; i < 4; ++i) sums.at[i] = fmaf(x.at[i], filter.at[i], sums.at[i]);
  });
  finish(job.epilogue, sums, sliding.output, at.pixel, 4 * at.quad, sliding.channels);
}

struct Pool {
  Sliding sliding;
  Pooling kind;
};

__global__ void pool_kernel(const Pool job) {
  const Sliding& sliding = job.sliding;
  const Spot at(sliding);
  wait_for_inputs();
  if (at.pixel >= sliding.pixels) return;
  const bool is_max = job.kind == Pooling::kMax;
  Quad result;
  for (float& value : result.at) value = is_max ? -kernels::kInfinity : 0;
  at.for_each_tap(sliding, [&](uint32_t /*tap*/, const Quad& x) {
    for (int i = 0; i < 4; ++i)
      result.at[i] = is_max ? fmaxf(result.at[i], x.at[i]) : result.at[i] + x.at[i];
  });
  if (!is_max) {
    const int64_t taps = job.kind == Pooling::kAverage
                             ? at.taps_y.size() * at.taps_x.size()
                             : sliding.window.y.taps_with_padding(at.y).size() *
                                   sliding.window.x.taps_with_padding(at.x).size();
    for (float& value : result.at) value /= static_cast<float>(taps);
  }
  Columns(sliding.output, 4 * at.quad, sliding.channels).write(at.pixel, result);
}

Blocks blocks_over(const Sliding& sliding) {
  return blocks_for(int64_t{sliding.pixels} * quads_of(sliding), /*start_early=*/true);
}

}  // namespace

void depthwise(cudaStream_t stream, const Sliding& sliding, const float* filters,
               const Epilogue& epilogue) {
  launch(stream, depthwise_kernel, blocks_over(sliding),
         {sliding, reinterpret_cast<const Quad*>(filters), epilogue});
}

void pool(cudaStream_t stream, const Sliding& sliding, Pooling kind) {
  launch(stream, pool_kernel, blocks_over(sliding), {sliding, kind});
}

}  // namespace smalti::cuda
