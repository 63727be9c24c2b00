// From a cell's or tile's RGB to the bundles that are compared (see bundle.h).
#pragma once

#include "mosaic/grid/outline.h"
#include "mosaic/search/device.h"
#include "mosaic/search/search.h"
#include "smalti/mosaic.h"

namespace smalti::mosaic {

class Sampler {
 public:
  /// Up to this many pixels a side, a cost fits 31 bits.
  static constexpr int64_t kLongestSide = 256;

  Sampler(Outline outline, Metric metric);

  const Outline& outline() const { return outline_; }
  Metric metric() const { return metric_; }
  int64_t depth() const { return depth_; }
  int64_t bundles() const { return kSegments * depth_; }
  int64_t block_bundles() const { return mosaic::block_bundles(metric_ == Metric::kCiede2000); }

  DeviceForm for_device() const {
    return {outline_.size(), metric_ != Metric::kRgb, metric_ == Metric::kCiede2000, offsets_,
            masks_};
  }

  /// Takes dense RGB of the outline's size.
  void convert(const uint8_t* rgb, Bundle* pixels) const;
  void summarise(const Bundle* pixels, Bundle* blocks, Bundle& segments) const;

  /// Sets all of the query but its patches, for a cell of which only this part shows. Its masks may
  /// come to lie in `storage`.
  void restrict(const Region& shown, Query& query, std::vector<LaneMask>& storage) const;

 private:
  Outline outline_;
  Metric metric_;
  int64_t depth_ = 0;
  int64_t samples_ = 0;
  /// For each lane of each bundle, where its pixel is in the RGB, and whether it has one.
  std::vector<int32_t> offsets_;
  std::vector<LaneMask> masks_;
};

}  // namespace smalti::mosaic
