#include "cuda/kernels/windows.h"

#include "cuda/kernels/activation.cuh"
#include "cuda/kernels/launch.cuh"

namespace smalti::cuda {
namespace {

using kernels::Epilogue;
using kernels::Pooling;
using kernels::WindowAxis;

/// An output pixel.
struct Place {
  __device__ Place(const Sliding& sliding, uint32_t row) {
    const auto width = static_cast<uint32_t>(sliding.window.x.output);
    const auto height = static_cast<uint32_t>(sliding.window.y.output);
    const uint32_t pixel = sliding.first_pixel + row;
    x = pixel % width;
    y = pixel / width % height;
    image = pixel / width / height;
  }

  /// The input pixel under a tap that is inside the image.
  __device__ const float* under(const Sliding& sliding, int64_t tap_y, int64_t tap_x) const {
    const auto& [along_y, along_x] = sliding.window;
    return sliding.input.row((image * along_y.input + along_y.position(y, tap_y)) * along_x.input +
                             along_x.position(x, tap_x));
  }

  uint32_t image, y, x;
};

__device__ bool is_inside(const WindowAxis& axis, int64_t out, int64_t tap) {
  const int64_t position = axis.position(out, tap);
  return position >= 0 && position < axis.input;
}

__device__ float finished(const Epilogue& epilogue, float sum, uint32_t row, uint32_t column) {
  if (epilogue.bias != nullptr) sum += epilogue.bias[column];
  if (epilogue.residual.data != nullptr) sum += epilogue.residual.floats().row(row)[column];
  return activated(epilogue.activation, sum);
}

struct Gather {
  Sliding sliding;
  uint32_t group_channels;
  uint32_t taps;
};

__global__ void gather_kernel(const Gather job) {
  const Sliding& sliding = job.sliding;
  const uint32_t length = job.taps * sliding.channels;
  const uint32_t row = thread_index() / length;
  if (row >= sliding.pixels) return;
  const uint32_t column = thread_index() % length;
  const uint32_t tap = column / job.group_channels % job.taps;
  const uint32_t group = column / job.group_channels / job.taps;
  const auto kernel_width = static_cast<uint32_t>(sliding.window.x.kernel);
  const uint32_t tap_y = tap / kernel_width;
  const uint32_t tap_x = tap % kernel_width;
  const Place at(sliding, row);
  const uint32_t channel = group * job.group_channels + column % job.group_channels;
  sliding.output.row(row)[column] =
      is_inside(sliding.window.y, at.y, tap_y) && is_inside(sliding.window.x, at.x, tap_x)
          ? at.under(sliding, tap_y, tap_x)[channel]
          : 0;
}

struct Depthwise {
  Sliding sliding;
  const float* filters;
  Epilogue epilogue;
};

__global__ void depthwise_kernel(const Depthwise job) {
  const Sliding& sliding = job.sliding;
  const uint32_t row = thread_index() / sliding.channels;
  if (row >= sliding.pixels) return;
  const uint32_t channel = thread_index() % sliding.channels;
  const Place at(sliding, row);
  const Range taps_y = sliding.window.y.taps_inside(at.y);
  const Range taps_x = sliding.window.x.taps_inside(at.x);
  float sum = 0;
  for (int64_t i = taps_y.begin; i < taps_y.end; ++i) {
    const float* filters = job.filters + i * sliding.window.x.kernel * sliding.channels + channel;
    for (int64_t j = taps_x.begin; j < taps_x.end; ++j) {
      sum = fmaf(at.under(sliding, i, j)[channel], filters[j * sliding.channels], sum);
    }
  }
  sliding.output.row(row)[channel] = finished(job.epilogue, sum, row, channel);
}

struct Pool {
  Sliding sliding;
  Pooling kind;
};

__global__ void pool_kernel(const Pool job) {
  const Sliding& sliding = job.sliding;
  const uint32_t row = thread_index() / sliding.channels;
  if (row >= sliding.pixels) return;
  const uint32_t channel = thread_index() % sliding.channels;
  const Place at(sliding, row);
  const Range taps_y = sliding.window.y.taps_inside(at.y);
  const Range taps_x = sliding.window.x.taps_inside(at.x);
  float result = job.kind == Pooling::kMax ? -kernels::kInfinity : 0;
  for (int64_t i = taps_y.begin; i < taps_y.end; ++i) {
    for (int64_t j = taps_x.begin; j < taps_x.end; ++j) {
      const float value = at.under(sliding, i, j)[channel];
      result = job.kind == Pooling::kMax ? fmaxf(result, value) : result + value;
    }
  }
  if (job.kind == Pooling::kAverage) result /= static_cast<float>(taps_y.size() * taps_x.size());
  if (job.kind == Pooling::kAverageWithPadding) {
    result /= static_cast<float>(sliding.window.y.taps_with_padding(at.y).size() *
                                 sliding.window.x.taps_with_padding(at.x).size());
  }
  sliding.output.row(row)[channel] = result;
}

struct Finish {
  Epilogue epilogue;
  kernels::Rows<float> y;
  uint32_t rows;
  uint32_t columns;
};

__global__ void finish_kernel(const Finish job) {
  const uint32_t row = thread_index() / job.columns;
  if (row >= job.rows) return;
  const uint32_t column = thread_index() % job.columns;
  float& y = job.y.row(row)[column];
  y = finished(job.epilogue, y, row, column);
}

int64_t numbers_of(const Sliding& sliding) { return int64_t{sliding.pixels} * sliding.channels; }

}  // namespace

void gather_patches(cudaStream_t stream, const Sliding& sliding, uint32_t groups) {
  const auto taps = static_cast<uint32_t>(sliding.window.taps());
  launch_threads(stream, gather_kernel, numbers_of(sliding) * taps,
                 {sliding, sliding.channels / groups, taps});
}

void depthwise(cudaStream_t stream, const Sliding& sliding, const float* filters,
               const Epilogue& epilogue) {
  launch_threads(stream, depthwise_kernel, numbers_of(sliding), {sliding, filters, epilogue});
}

void pool(cudaStream_t stream, const Sliding& sliding, Pooling kind) {
  launch_threads(stream, pool_kernel, numbers_of(sliding), {sliding, kind});
}

void finish(cudaStream_t stream, const Epilogue& epilogue, kernels::Rows<float> y, uint32_t rows,
            uint32_t columns) {
  const bool adds = epilogue.bias != nullptr || epilogue.residual.data != nullptr;
  if (!adds && epilogue.activation.is_identity()) return;
  launch_threads(stream, finish_kernel, int64_t{rows} * columns, {epilogue, y, rows, columns});
}

}  // namespace smalti::cuda
