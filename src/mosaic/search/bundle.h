// The plain arrays that the search runs on.
//
// A cell's pixels are cut into 16 segments of 16 blocks, all compact and of one size. A segment is
// `depth` bundles, in which each block keeps one lane. The blocks' means make one bundle for each
// segment, and the segments' means make one more. So a single loop compares at all three levels.
#pragma once

#include <cstdint>

#include "mosaic/search/distance.h"

namespace smalti::mosaic {

constexpr int kLanes = 16;
constexpr int kSegments = kLanes;
constexpr int kBlocks = kSegments * kLanes;

/// Sixteen colours, channel by channel.
struct alignas(32) Bundle {
  int16_t channels[3][kLanes];

  SMALTI_HOST_DEVICE Colour at(int lane) const {
    return {channels[0][lane], channels[1][lane], channels[2][lane]};
  }
  SMALTI_HOST_DEVICE void set(int lane, Colour colour) {
    channels[0][lane] = colour.x;
    channels[1][lane] = colour.y;
    channels[2][lane] = colour.z;
  }
};

/// All bits set in the lanes that count, and none in the others.
struct alignas(32) LaneMask {
  int16_t lanes[kLanes];
};

/// A few numbers that bound the distance between two sets of segments. Each channel has the means
/// of its quadrants, and of the quarters of its sorted values, which tell flat from busy. Either
/// four, each divided by four, differ in sum by no more than the channel does on average.
struct Signature {
  static constexpr int kParts = 4;
  static constexpr int kViews = 2;
  static constexpr int kNumbers = 3 * kViews * kParts;
  int16_t numbers[kNumbers];
};

/// Sixteen signatures, number by number.
struct alignas(32) Signatures {
  int16_t numbers[Signature::kNumbers][kLanes];
};

}  // namespace smalti::mosaic
