// Grouping like tiles, so that the search can pass over a group at once. No result depends on it.
#pragma once

#include "mosaic/search/search.h"

namespace smalti::mosaic {

class Tree {
 public:
  /// Takes the segments' means of each tile.
  explicit Tree(std::span<const Bundle> segments);

  /// Fills in the tree's part of the arrays.
  void describe(TileArrays& arrays) const;

 private:
  std::vector<int32_t> order_;
  std::vector<Bundle> leaves_;
  /// For each level. A tile's range is its signature alone, so the first has no highs.
  std::vector<std::vector<Signatures>> lows_;
  std::vector<std::vector<Signatures>> highs_;
};

}  // namespace smalti::mosaic
