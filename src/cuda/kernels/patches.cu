#include "cuda/kernels/patches.h"

#include <algorithm>

#include "cuda/kernels/launch.cuh"
#include "mosaic/search/hue.h"

namespace smalti::cuda {
namespace {

using mosaic::Colour;
using mosaic::kBlocks;
using mosaic::kLanes;
using mosaic::kSegments;

static_assert(kBlocks == kBlockThreads);

__device__ Colour colour_at(const CutJob& job, const Cut& cut, Spot spot, int degrees) {
  const Rgb given = resized_pixel(cut.resize, job.taps, spot.x - cut.left, spot.y - cut.top);
  Rgb rgb = given;
  if (degrees != 0) mosaic::turn_hue(given.channels, degrees, rgb.channels);
  if (job.lab != nullptr) {
    const image::Lab lab = image::to_lab(*job.lab, rgb.channels);
    return {lab.l, lab.a, lab.b};
  }
  const auto scaled = [&](int c) { return static_cast<int16_t>(rgb.channels[c] * Colour::kScale); };
  return {scaled(0), scaled(1), scaled(2)};
}

/// The sums of some pixels' channels, and how many more the picture's edge hides.
struct Totals {
  __device__ Sample mean(int pixels) const {
    const auto rounded = [&](int32_t sum) {
      return static_cast<int16_t>(rintf(static_cast<float>(sum) / static_cast<float>(pixels)));
    };
    return {{rounded(x), rounded(y), rounded(z)}, static_cast<int16_t>(hidden == 0)};
  }

  int32_t x, y, z, hidden;
};

/// A block of threads for each patch, and a thread for each of its blocks of pixels.
__global__ void cut_kernel(const __grid_constant__ CutJob job) {
  __shared__ Totals of_blocks[kBlocks];
  const Cut cut = job.cuts[blockIdx.x / job.turn_count];
  const int degrees = job.turns[blockIdx.x % job.turn_count];
  const Patches& patches = job.patches;
  const int block = static_cast<int>(threadIdx.x);

  Totals totals = {};
  int32_t off_grey = 0, squared_chroma = 0, blue = 0;
  for (int at = block; at < patches.depth * kBlocks; at += kBlocks) {
    const Spot spot = job.spots[at];
    Sample sample = {};
    if (spot.x >= cut.left && spot.x < cut.right && spot.y >= cut.top && spot.y < cut.bottom) {
      sample = {colour_at(job, cut, spot, degrees), 1};
      const auto [x, y, z] = sample.colour;
      totals.x += x, totals.y += y, totals.z += z;
      off_grey = std::max({off_grey, x - 50 * Colour::kScale, 50 * Colour::kScale - x});
      squared_chroma = std::max(squared_chroma, y * y + z * z);
      blue = std::min<int32_t>(blue, z);
    } else if (spot.x >= 0) {
      ++totals.hidden;
    }
    patches.pixels_of(blockIdx.x)[at] = sample;
  }
  Sample* blocks = patches.blocks_of(blockIdx.x);
  blocks[block] = totals.mean(patches.depth);
  if (patches.is_ciede2000) {
    blocks[kBlocks + block] = {mosaic::extent_from(off_grey, squared_chroma, blue), 1};
  }

  of_blocks[block] = totals;
  __syncthreads();
  if (block >= kSegments) return;
  totals = {};
  for (int lane = 0; lane < kLanes; ++lane) {
    const Totals& part = of_blocks[block * kLanes + lane];
    totals.x += part.x, totals.y += part.y, totals.z += part.z, totals.hidden += part.hidden;
  }
  if (patches.is_ciede2000) totals.y = totals.z = 0;
  patches.segments[int64_t{blockIdx.x} * kSegments + block] = totals.mean(kLanes * patches.depth);
}

}  // namespace

void cut_patches(cudaStream_t stream, const CutJob& job, int64_t cuts) {
  launch_blocks(stream, cut_kernel, cuts * job.turn_count, job);
}

void load_patch_kernel() { load(cut_kernel); }

}  // namespace smalti::cuda
