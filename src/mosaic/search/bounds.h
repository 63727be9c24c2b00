// The arithmetic of lower bounds that the CPU's search and the GPU's share.
#pragma once

#include "mosaic/search/bundle.h"

namespace smalti::mosaic {

/// What rounding can hide in a bundle. A lane's distance is off by up to 1/2, the means behind it
/// by sqrt(3) together, and the distance of each pixel that it stands for by 1/2.
constexpr int64_t kSlack = 3 * kLanes;
/// Of one cell: one for each hue of a colour scheme.
constexpr int kMostPatches = 4;

/// From a sum of Euclidean distances, less its slack, each of which stands for so many pixels.
SMALTI_HOST_DEVICE int64_t bound_from(int64_t sum, int64_t pixels, bool is_ciede2000) {
  const int64_t bound = (sum > 0 ? sum : 0) * pixels;
  // CIEDE2000 divides a difference of lightness by less than 1.75, and adds to it.
  return is_ciede2000 ? bound * 4 / 7 : bound;
}

SMALTI_HOST_DEVICE Extent extent_from(int32_t off_grey, int32_t squared_chroma, int32_t blue) {
  const float chroma = std::sqrt(static_cast<float>(squared_chroma)) + 1;
  return {static_cast<int16_t>(off_grey), static_cast<int16_t>(chroma), static_cast<int16_t>(blue)};
}

}  // namespace smalti::mosaic
