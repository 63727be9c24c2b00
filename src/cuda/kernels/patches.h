// A mosaic's cells and tiles, in the form that the GPU compares. It is that of
// mosaic/search/bundle.h, but with a colour's channels together, and with neighbouring threads'
// colours side by side.
#pragma once

#include <cuda_runtime.h>

#include "cuda/kernels/resize.h"
#include "image/lab.h"
#include "mosaic/search/bounds.h"

namespace smalti::cuda {

/// A pixel, or the mean of some. One that does not count adds no distance.
struct alignas(8) Sample {
  mosaic::Colour colour;
  int16_t counts;
};

/// Any number of cells or tiles of one size and metric.
struct Patches {
  int32_t depth;
  bool is_ciede2000;
  /// For each patch, `depth` layers of pixels, a layer of means and, for CIEDE2000, one of extents.
  /// A layer has a sample for each block.
  Sample* layers;
  /// kSegments for each patch.
  Sample* segments;

  SMALTI_HOST_DEVICE int64_t samples_each() const {
    return int64_t{depth + (is_ciede2000 ? 2 : 1)} * mosaic::kBlocks;
  }
  SMALTI_HOST_DEVICE Sample* pixels_of(int64_t patch) const {
    return layers + patch * samples_each();
  }
  SMALTI_HOST_DEVICE Sample* blocks_of(int64_t patch) const {
    return pixels_of(patch) + depth * mosaic::kBlocks;
  }
};

/// Where a patch's pixels come from, and the part of it that they fill.
struct Cut {
  Resize resize;
  int16_t left, top, right, bottom;
};

/// A pixel's place in a patch. x is negative where a block has none.
struct alignas(4) Spot {
  int16_t x, y;
};

struct CutJob {
  const Cut* cuts;
  const int32_t* taps;
  /// In layers.
  const Spot* spots;
  /// Null for RGB.
  const image::LabTables* lab;
  /// Each cut gives a patch for each of these turns of hue, in degrees.
  int32_t turns[mosaic::kMostPatches];
  int32_t turn_count;
  Patches patches;
};

void cut_patches(cudaStream_t stream, const CutJob& job, int64_t cuts);
void load_patch_kernel();

}  // namespace smalti::cuda
