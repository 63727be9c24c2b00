// The library's tiles in the form that the search compares.
#pragma once

#include <list>

#include "base/os/memory.h"
#include "mosaic/grid/sampler.h"
#include "mosaic/library/tile.h"
#include "mosaic/search/tree.h"

namespace smalti::mosaic {

/// For one outline and metric.
class TileIndex {
 public:
  TileIndex(const Tiles& tiles, Sampler sampler, Ticker& ticker);
  /// Has the device convert its own copy of the tiles. There are then no arrays.
  TileIndex(const Tiles& tiles, Sampler sampler, DeviceLibrary& device);

  const Sampler& sampler() const { return sampler_; }
  const TileArrays& arrays() const { return arrays_; }
  const DeviceIndex& on_device() const { return *on_device_; }
  int64_t bytes() const {
    return on_device_ ? on_device_->bytes() : static_cast<int64_t>(memory_.size());
  }

 private:
  Sampler sampler_;
  Memory memory_;
  std::optional<Tree> tree_;
  TileArrays arrays_;
  std::unique_ptr<DeviceIndex> on_device_;
};

/// Keeps the indexes of the last mosaic, and of earlier ones while they are small.
class IndexCache {
 public:
  /// Null for the CPU.
  explicit IndexCache(DeviceLibrary* device) : device_(device) {}

  /// Indexes that are asked for before the next call of this stay valid until then.
  void start_mosaic() { in_use_ = 0; }
  const TileIndex& get(const Tiles& tiles, Outline outline, Metric metric, Ticker& ticker);
  /// For when the tiles change.
  void clear() { latest_.clear(); }

 private:
  DeviceLibrary* device_;
  std::list<TileIndex> latest_;
  /// So many at the front.
  int64_t in_use_ = 0;
};

}  // namespace smalti::mosaic
