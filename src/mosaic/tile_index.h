// The library's tiles in the form that the search compares.
#pragma once

#include <list>

#include "base/memory.h"
#include "mosaic/sampler.h"
#include "mosaic/tile.h"
#include "mosaic/tree.h"

namespace smalti::mosaic {

/// For one outline and metric.
class TileIndex {
 public:
  TileIndex(const Tiles& tiles, Sampler sampler, Ticker& ticker);

  const Sampler& sampler() const { return sampler_; }
  const TileArrays& arrays() const { return arrays_; }
  int64_t bytes() const { return static_cast<int64_t>(memory_.size()); }

 private:
  Sampler sampler_;
  Memory memory_;
  std::optional<Tree> tree_;
  TileArrays arrays_;
};

/// Keeps the indexes of the last mosaic, and of earlier ones while they are small.
class IndexCache {
 public:
  /// Indexes that are asked for before the next call of this stay valid until then.
  void start_mosaic() { in_use_ = 0; }
  const TileIndex& get(const Tiles& tiles, Outline outline, Metric metric, Ticker& ticker);
  /// For when the tiles change.
  void clear() { latest_.clear(); }

 private:
  std::list<TileIndex> latest_;
  /// So many at the front.
  int64_t in_use_ = 0;
};

}  // namespace smalti::mosaic
