#include "mosaic/search/search.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "mosaic/search/bounds.h"

namespace smalti::mosaic {
namespace {

constexpr int64_t kUnbounded = Candidate().cost;

/// As kSlack, for a signature, whose rounding adds up to 4 in each channel.
constexpr int64_t kSignatureSlack = 10;

/// A tile or node that waits to be refined, packed so that the lowest bound is the lowest number.
struct Waiting {
  /// What the bound came from. The tree's levels follow on from the last.
  enum Stage { kBlocks, kSegments, kNodes };
  static constexpr int kIndexBits = 28;

  static Waiting of(int64_t bound, int stage, int64_t index) {
    // A bound that is cut short still is one.
    return {static_cast<uint64_t>(std::clamp<int64_t>(bound, 0, UINT32_MAX) << 32 |
                                  int64_t{stage} << kIndexBits | index)};
  }
  int64_t bound() const { return static_cast<int64_t>(bits >> 32); }
  int stage() const { return static_cast<int>(static_cast<uint32_t>(bits) >> kIndexBits); }
  int32_t index() const { return static_cast<int32_t>(bits % (1 << kIndexBits)); }

  uint64_t bits;
};

/// Some of a node's children, and their distances.
struct Lanes {
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (uint32_t left = bits; left != 0; left &= left - 1) {
      visit(std::countr_zero(left), distances[std::countr_zero(left)]);
    }
  }

  uint32_t bits;
  std::array<int32_t, kLanes> distances;
};

class Search {
 public:
  Search(const TileArrays& tiles, const Query& query, const Surcharge& surcharge,
         std::span<Candidate> best, std::vector<uint64_t>& queue)
      : tiles_(tiles), query_(query), surcharge_(surcharge), best_(best), queue_(queue) {
    std::ranges::fill(best_, Candidate());
    queue_.clear();
  }

  void exhaustively() {
    for (int32_t tile = 0; tile < tiles_.count; ++tile) {
      if (surcharge_.bars(tile)) continue;
      const int64_t cost = least([&](const Patch& patch) { return whole_cost(patch, tile); });
      offer({cost + surcharge_.on(tile), tile});
    }
  }

  void by_bounds() {
    has_signatures_ = std::ranges::count(query_.segment_mask.lanes, 0) == 0;
    for (size_t patch = 0; patch < query_.patches.size(); ++patch) {
      signatures_.at(patch) = signature_of(query_.patches[patch].segments);
    }
    open(tiles_.height - 1, 0);
    while (!queue_.empty()) {
      std::ranges::pop_heap(queue_, std::greater());
      const Waiting next = {queue_.back()};
      queue_.pop_back();
      if (next.bound() > limit()) return;
      switch (next.stage()) {
        case Waiting::kBlocks: compare_pixels(next.index()); break;
        case Waiting::kSegments: compare_blocks(next.index()); break;
        default: open(next.stage() - Waiting::kNodes, next.index());
      }
    }
  }

 private:
  /// A tile that costs more cannot be among the best. One that costs as much can, by its number.
  int64_t limit() const { return best_.front().cost; }

  void offer(Candidate candidate) {
    if (candidate >= best_.front()) return;
    std::ranges::pop_heap(best_);
    best_.back() = candidate;
    std::ranges::push_heap(best_);
    most_signature_ = most_for(kBlocks * tiles_.depth, kSignatureSlack);
    most_segments_ = most_for(kLanes * tiles_.depth, kSlack);
  }

  void wait(int64_t bound, int stage, int64_t index) {
    if (bound > limit()) return;
    queue_.push_back(Waiting::of(bound, stage, index).bits);
    std::ranges::push_heap(queue_, std::greater());
  }

  template <class Cost>
  int64_t least(const Cost& cost) const {
    int64_t lowest = kUnbounded;
    for (const Patch& patch : query_.patches) lowest = std::min<int64_t>(lowest, cost(patch));
    return lowest;
  }

  int64_t bound_from(int64_t sum, int64_t pixels) const {
    return mosaic::bound_from(sum, pixels, tiles_.is_ciede2000);
  }

  /// The greatest sum whose bound is within the limit, or a little more.
  int32_t most_for(int64_t pixels, int64_t slack) const {
    const int64_t most = std::min<int64_t>(limit(), INT32_MAX) / pixels + 1;
    return static_cast<int32_t>((tiles_.is_ciede2000 ? most * 7 / 4 + 1 : most) + slack);
  }

  /// Merges what measure(patch, distances) finds for each patch.
  template <class Measure>
  Lanes nearest(const Measure& measure) const {
    Lanes best;
    best.bits = measure(0, best.distances.data());
    for (size_t patch = 1; patch < query_.patches.size(); ++patch) {
      Lanes other;
      other.bits = measure(patch, other.distances.data());
      other.for_each([&](int lane, int32_t distance) {
        if ((best.bits >> lane & 1) != 0) distance = std::min(distance, best.distances[lane]);
        best.distances[lane] = distance;
      });
      best.bits |= other.bits;
    }
    return best;
  }

  /// A node's children that may still matter, by their signatures.
  Lanes children_of(int level, int64_t node) const {
    const TileArrays::Level& nodes = tiles_.levels[level];
    Lanes children = nearest([&](size_t patch, int32_t* out) {
      if (!has_signatures_) return std::fill_n(out, kLanes, 0), (1U << kLanes) - 1;
      return sums_.to_ranges(signatures_[patch], nodes.low[node], nodes.high[node], most_signature_,
                             out);
    });
    children.bits &= (1U << std::min<int64_t>(kLanes, nodes.children - node * kLanes)) - 1;
    return children;
  }

  void open(int level, int64_t node) {
    if (level == 0) return compare_segments(node);
    const Lanes children = children_of(level, node);
    // Once there is a limit, the order of a few leaves is not worth a queue.
    const bool at_once = level == 1 && limit() != kUnbounded;
    children.for_each([&](int child, int32_t distance) {
      if (!at_once) {
        wait(bound_from(distance - kSignatureSlack, kBlocks * tiles_.depth),
             Waiting::kNodes + level - 1, node * kLanes + child);
      } else if (distance <= most_signature_) {
        compare_segments(node * kLanes + child);
      }
    });
  }

  void compare_segments(int64_t node) {
    const uint32_t chosen = children_of(0, node).bits;
    if (chosen == 0) return;
    const Lanes near = nearest([&](size_t patch, int32_t* out) {
      return sums_.to_bundles(query_.patches[patch].segments, query_.segment_mask,
                              tiles_.segments + node * kLanes, chosen, most_segments_, out);
    });
    auto end = found_.begin();
    near.for_each([&](int lane, int32_t sum) {
      const int32_t tile = tiles_.order[node * kLanes + lane];
      if (surcharge_.bars(tile)) return;
      *end++ = {bound_from(sum - kSlack, kLanes * tiles_.depth) + surcharge_.on(tile), tile};
    });
    // An early limit keeps most tiles out of the queue, so the most promising yet goes first.
    const auto lowest = std::min_element(found_.begin(), end);
    if (lowest != end && lowest->cost < std::min(lowest_tried_, limit())) {
      lowest_tried_ = lowest->cost;
      compare_pixels(lowest->tile);
      *lowest = *--end;
    }
    for (auto one = found_.begin(); one != end; ++one)
      wait(one->cost, Waiting::kSegments, one->tile);
  }

  int64_t block_bound(const Patch& patch, int32_t tile, int first, int count) const {
    const Bundle* blocks = tiles_.blocks + tile * block_bundles(tiles_.is_ciede2000);
    const int64_t sum = (tiles_.is_ciede2000 ? sums_.least_ciede2000 : sums_.euclidean)(
        &patch.blocks[first], blocks + first, &query_.block_masks[first], count);
    return std::max<int64_t>(sum - count * kSlack, 0) * tiles_.depth;
  }

  void compare_blocks(int32_t tile) {
    if (tiles_.depth == 1) return compare_pixels(tile);
    const int64_t bound =
        least([&](const Patch& patch) { return block_bound(patch, tile, 0, kSegments); });
    wait(bound + surcharge_.on(tile), Waiting::kBlocks, tile);
  }

  void compare_pixels(int32_t tile) {
    const int64_t extra = surcharge_.on(tile);
    const int64_t cost = least([&](const Patch& patch) {
      // Blocks of one pixel would save nothing.
      return limit() == kUnbounded || tiles_.depth == 1 ? whole_cost(patch, tile)
                                                        : cost_within(patch, tile, limit() - extra);
    });
    offer({cost + extra, tile});
  }

  /// The cost, or else any number above `most`. Each segment's cost replaces its bound in turn.
  int64_t cost_within(const Patch& patch, int32_t tile, int64_t most) const {
    std::array<int64_t, kSegments> bounds;
    int64_t total = 0;
    for (int segment = 0; segment < kSegments; ++segment) {
      total += bounds[segment] = block_bound(patch, tile, segment, 1);
    }
    for (int segment = 0; segment < kSegments && total <= most; ++segment) {
      total += cost_of(patch, tile, segment, 1) - bounds[segment];
    }
    return total;
  }

  int64_t whole_cost(const Patch& patch, int32_t tile) const {
    if (query_.present == (1U << kSegments) - 1) return cost_of(patch, tile, 0, kSegments);
    int64_t total = 0;
    for (int segment = 0; segment < kSegments; ++segment) total += cost_of(patch, tile, segment, 1);
    return total;
  }

  int64_t cost_of(const Patch& patch, int32_t tile, int first, int segments) const {
    if ((query_.present >> first & 1) == 0) return 0;
    const int64_t depth = tiles_.depth;
    return (tiles_.is_ciede2000 ? sums_.ciede2000 : sums_.euclidean)(
        &patch.pixels[first * depth], tiles_.pixels + (int64_t{tile} * kSegments + first) * depth,
        query_.pixel_masks + first * depth, segments * depth);
  }

  const Sums sums_ = current_sums();
  const TileArrays& tiles_;
  const Query& query_;
  const Surcharge surcharge_;
  /// A heap with the worst in front.
  std::span<Candidate> best_;
  std::vector<uint64_t>& queue_;
  /// A cell that the picture's edge cuts has none.
  bool has_signatures_ = false;
  std::array<Signature, kMostPatches> signatures_;
  int64_t lowest_tried_ = kUnbounded;
  /// The limit, as distances between signatures and between segments.
  int32_t most_signature_ = INT32_MAX;
  int32_t most_segments_ = INT32_MAX;
  std::array<Candidate, kLanes> found_;
};

}  // namespace

Signature signature_of(const Bundle& segments) {
  Signature signature;
  int16_t* number = signature.numbers;
  for (const auto& values : segments.channels) {
    std::array<int32_t, Signature::kParts> quadrants = {}, quarters = {};
    // Ranks are counted, as sorting so few numbers is all mispredicted branches.
    std::array<int16_t, kLanes> ranks = {};
    for (int16_t other = 0; other < kLanes; ++other) {
      for (int16_t lane = 0; lane < kLanes; ++lane) {
        ranks[lane] += values[other] - (other < lane ? 1 : 0) < values[lane] ? 1 : 0;
      }
    }
    for (int lane = 0; lane < kLanes; ++lane) {
      quadrants[lane / 4] += values[lane];
      quarters[ranks[lane] / 4] += values[lane];
    }
    for (const auto& sums : {quadrants, quarters}) {
      for (const int32_t sum : sums) *number++ = static_cast<int16_t>(sum >> 4);
    }
  }
  return signature;
}

void Searcher::find(Method method, const TileArrays& tiles, const Query& query,
                    const Surcharge& surcharge, std::span<Candidate> best) {
  Search search(tiles, query, surcharge, best, queue_);
  method == Method::kPruned ? search.by_bounds() : search.exhaustively();
}

}  // namespace smalti::mosaic
