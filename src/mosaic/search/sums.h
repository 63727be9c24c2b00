// Sums of distances over bundles, in SIMD. Each equals the sum of distance.h's function over the
// lanes that count.
#pragma once

#include "mosaic/search/bundle.h"

namespace smalti::mosaic {

/// The functions for one instruction set. They are fetched once, as the calls are short and many.
struct Sums {
  using OverPairs = int32_t (*)(const Bundle* a, const Bundle* b, const LaneMask* masks,
                                int64_t count);
  OverPairs euclidean;
  OverPairs ciede2000;
  /// Takes blocks' means, whose extents lie kSegments bundles further on.
  OverPairs least_ciede2000;

  // Each of these writes distances by lane, and returns a bit for each that is not above `most`.

  /// From `one` to the nearest signature between `low` and `high`, which may be the same.
  uint32_t (*to_ranges)(const Signature& one, const Signatures& low, const Signatures& high,
                        int32_t most, int32_t* out);
  /// The Euclidean sums from `one` to those of `others` that have a bit in `chosen`.
  uint32_t (*to_bundles)(const Bundle& one, const LaneMask& mask, const Bundle* others,
                         uint32_t chosen, int32_t most, int32_t* out);

  /// Writes the rounded means of the blocks and of the segments. Lanes that do not count are zeros.
  void (*summarise)(const Bundle* pixels, const LaneMask* masks, int64_t depth, Bundle* blocks,
                    Bundle& segments);
  void (*find_extents)(const Bundle* pixels, const LaneMask* masks, int64_t depth, Bundle* extents);
};

Sums current_sums();

}  // namespace smalti::mosaic
