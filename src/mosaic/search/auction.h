// Giving each cell a tile at the least total cost, with limits on how often each tile is used.
//
// This is a minimum-cost flow from cells through tiles to a sink, solved by cost scaling in the
// form of an auction (Bertsekas; Goldberg and Tarjan). Cells bid for tiles, and a tile with too
// many either gets a larger quota from the sink or raises its price until one leaves. Bids are
// within a tolerance of the best, which shrinks until no cheaper assignment can hide in it.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "base/function_ref.h"

namespace smalti::mosaic {

struct Edge {
  int32_t tile;
  int32_t cost;
};

struct Uses {
  int32_t least;
  int32_t most;
};

/// It keeps its memory from one problem to the next.
class Auction {
 public:
  /// `edges` has a row of equal length for each cell of `chosen`, and must allow a solution.
  /// `tick` is called often, and may throw.
  void solve(std::span<const Edge> edges, std::span<const Uses> uses, std::span<Edge> chosen,
             FunctionRef<void()> tick);

  /// What the last solution charged for a tile's scarcity, in units of cost.
  int64_t price_of(int32_t tile) const { return prices_[tile] / scale_; }

 private:
  /// A price, and a cell or tile. Their heaps have the lowest in front.
  using Priced = std::pair<int64_t, int32_t>;

  void deal_quotas(int64_t cells);
  Edge bid(int32_t cell, std::span<const Edge> row);
  void settle(int32_t tile);
  void raise_price(int32_t tile);
  void list_as_spare(int32_t tile);
  int32_t take_back_quota();

  std::span<const Uses> uses_;
  int64_t scale_ = 1;
  int64_t tolerance_ = 0;
  int64_t sink_price_ = 0;
  std::vector<int64_t> prices_;
  /// They add up to the number of cells.
  std::vector<int32_t> quotas_;
  /// For each tile, its cells by the highest price at which they would stay.
  std::vector<std::vector<Priced>> holders_;
  /// The tiles whose quota is above their least, by a price that may since have risen.
  std::vector<Priced> spare_;
  std::vector<int32_t> bidders_;
};

}  // namespace smalti::mosaic
