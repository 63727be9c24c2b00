#include "cuda/kernels/samples.h"

#include "cuda/kernels/launch.cuh"

namespace smalti::cuda {
namespace {

__global__ void sample_kernel(const SampleJob job) {
  const image::TensorFormat& format = *job.format;
  const auto pixel = thread_index<int64_t>();
  if (pixel >= format.width * format.height) return;
  const auto y = static_cast<int32_t>(pixel / format.width);
  const int64_t column = pixel % format.width;
  const auto x = static_cast<int32_t>(job.flips ? format.width - 1 - column : column);

  const bool is_covered = x >= job.left && x < job.right && y >= job.top && y < job.bottom;
  Rgb rgb = {};
  if (is_covered) {
    const int32_t across = x - job.left;
    const int32_t down = y - job.top;
    rgb = resized_pixel(job.resize, job.taps, job.transposes ? down : across,
                        job.transposes ? across : down);
  }
  for (int c = 0; c < format.channel_count; ++c) {
    const image::TensorFormat::Channel& channel = format.channels[c];
    const uint8_t level = channel.source == 0   ? rgb.channels[0]
                          : channel.source == 1 ? rgb.channels[1]
                                                : rgb.channels[2];
    const uint32_t bits = is_covered ? channel.values[level] : channel.fill;
    const int64_t at = c * format.channel_step + pixel * format.pixel_step;
    switch (format.element_bytes) {
      case 1: static_cast<uint8_t*>(job.out)[at] = static_cast<uint8_t>(bits); break;
      case 2: static_cast<uint16_t*>(job.out)[at] = static_cast<uint16_t>(bits); break;
      default: static_cast<uint32_t*>(job.out)[at] = bits;
    }
  }
}

}  // namespace

void write_sample(cudaStream_t stream, const SampleJob& job, int64_t pixels) {
  launch_threads(stream, sample_kernel, pixels, job);
}

void load_sample_kernel() { load(sample_kernel); }

}  // namespace smalti::cuda
