#include "mosaic/search/tile_index.h"

#include <algorithm>

#include "base/limits.h"

namespace smalti::mosaic {
namespace {

/// What the indexes of earlier mosaics may take when another is made.
constexpr int64_t kSpareBytes = int64_t{512} << 20;

}  // namespace

TileIndex::TileIndex(const Tiles& tiles, Sampler sampler, Ticker& ticker)
    : sampler_(std::move(sampler)) {
  const int64_t count = std::ssize(tiles);
  const int64_t bytes =
      count * (sampler_.bundles() + sampler_.block_bundles()) * int64_t{sizeof(Bundle)};
  check_limit(Limit::kTensorBytes, bytes, "the library at this detail");
  memory_ = Memory::resident(bytes);
  Bundle* blocks = memory_.data<Bundle>();
  Bundle* pixels = blocks + count * sampler_.block_bundles();

  const Size size = sampler_.outline().size();
  std::vector<std::vector<uint8_t>> scratch(ticker.threads());
  std::vector<Bundle> segments(count);
  ticker.begin("tiles", count);
  ticker.for_each(count, [&](int64_t tile, int slot) {
    std::vector<uint8_t>& rgb = scratch[slot];
    rgb.resize(size.width * size.height * 3);
    tiles[tile]->draw(size, image::Filter::kBox, rgb.data());
    Bundle* converted = pixels + tile * sampler_.bundles();
    sampler_.convert(rgb.data(), converted);
    sampler_.summarise(converted, blocks + tile * sampler_.block_bundles(), segments[tile]);
  });

  arrays_ = {count, sampler_.depth(), sampler_.metric() == Metric::kCiede2000, pixels, blocks};
  tree_.emplace(segments).describe(arrays_);
}

TileIndex::TileIndex(const Tiles& tiles, Sampler sampler, DeviceLibrary& device)
    : sampler_(std::move(sampler)),
      on_device_(device.index(sampler_.for_device(), tiles[0]->resampler(sampler_.outline().size(),
                                                                         image::Filter::kBox))) {}

const TileIndex& IndexCache::get(const Tiles& tiles, Outline outline, Metric metric,
                                 Ticker& ticker) {
  const auto found = std::ranges::find_if(latest_, [&](const TileIndex& index) {
    return index.sampler().metric() == metric && index.sampler().outline() == outline;
  });
  if (found != latest_.end()) {
    if (std::distance(latest_.begin(), found) >= in_use_) ++in_use_;
    latest_.splice(latest_.begin(), latest_, found);
    return latest_.front();
  }
  auto kept = std::next(latest_.begin(), in_use_);
  for (int64_t bytes = 0; kept != latest_.end(); ++kept) {
    bytes += kept->bytes();
    if (bytes > kSpareBytes) break;
  }
  latest_.erase(kept, latest_.end());
  Sampler sampler(std::move(outline), metric);
  device_ != nullptr ? latest_.emplace_front(tiles, std::move(sampler), *device_)
                     : latest_.emplace_front(tiles, std::move(sampler), ticker);
  ++in_use_;
  return latest_.front();
}

}  // namespace smalti::mosaic
