// Finding the tiles that cost least for a cell, exactly.
//
// For a norm, the distance between two blocks' means is at most the mean distance between their
// pixels. That gives rising lower bounds on a tile's cost: from the range of many tiles'
// signatures, from its own signature, from its segments, and from its blocks. The lowest bound is
// refined until none is below the best cost.
#pragma once

#include <array>
#include <compare>
#include <limits>
#include <span>
#include <vector>

#include "mosaic/search/sums.h"

namespace smalti::mosaic {

/// The bundles that describe the blocks: their means and, for CIEDE2000, then their extents.
constexpr int64_t block_bundles(bool is_ciede2000) { return kSegments * (is_ciede2000 ? 2 : 1); }

/// Every tile, converted for one size, outline and metric. It owns nothing.
struct TileArrays {
  /// A level of the tree, in nodes of kLanes children: the range of the signatures below each.
  struct Level {
    int64_t children = 0;
    const Signatures* low = nullptr;
    const Signatures* high = nullptr;
  };
  static constexpr int kMostLevels = 7;

  int64_t count = 0;
  int64_t depth = 0;
  /// CIEDE2000 is no norm. Without extents only lightness bounds it, so segments hold no more.
  bool is_ciede2000 = false;
  /// By tile: kSegments * depth bundles of pixels, and the block_bundles.
  const Bundle* pixels = nullptr;
  const Bundle* blocks = nullptr;
  /// The tree's leaves: the tiles in an order that keeps like with like, and their segments' means.
  const int32_t* order = nullptr;
  const Bundle* segments = nullptr;
  /// The first level's children are those tiles, and the last level is one node.
  int height = 0;
  std::array<Level, kMostLevels> levels;
};

Signature signature_of(const Bundle& segments);

/// A cell's colours, at the three levels.
struct Patch {
  Bundle segments;
  std::array<Bundle, block_bundles(true)> blocks;
  std::vector<Bundle> pixels;
};

struct Query {
  /// One for each hue of the colour scheme. A tile's cost is its least among them.
  std::span<const Patch> patches;
  /// The pixels that count, and the blocks and segments that lack none of the tiles' pixels.
  const LaneMask* pixel_masks = nullptr;
  std::array<LaneMask, kSegments> block_masks;
  LaneMask segment_mask;
  /// The segments in which any pixel counts, one bit each.
  uint32_t present = 0;
  int64_t samples = 0;
};

/// Of equal costs, the lower tile is the better.
struct Candidate {
  int64_t cost = std::numeric_limits<int64_t>::max();
  int32_t tile = std::numeric_limits<int32_t>::max();
  auto operator<=>(const Candidate&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct Surcharge {
  static constexpr int32_t kBarred = -1;

  /// For each tile, how many times it pays `each`, or kBarred. Null if none pays.
  const int32_t* times = nullptr;
  int64_t each = 0;

  bool bars(int32_t tile) const { return times != nullptr && times[tile] == kBarred; }
  int64_t on(int32_t tile) const { return times == nullptr ? 0 : times[tile] * each; }
};

/// For one thread. It keeps its memory from one cell to the next.
class Searcher {
 public:
  enum class Method { kPruned, kExhaustive };

  /// Fills `best` with the cheapest tiles, surcharge included, in no order. At least that many must
  /// not be barred. Both methods find the same.
  void find(Method method, const TileArrays& tiles, const Query& query, const Surcharge& surcharge,
            std::span<Candidate> best);

 private:
  std::vector<uint64_t> queue_;
};

}  // namespace smalti::mosaic
