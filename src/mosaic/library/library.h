#pragma once

#include <mutex>

#include "mosaic/arrangement.h"
#include "mosaic/search/cell_matcher.h"

namespace smalti::mosaic {

/// Throws if a name is unknown.
std::shared_ptr<const Tiles> without(const Tiles& tiles, const std::vector<std::string>& names);

/// What a TileLibrary is.
struct Library {
  /// Throws if the device is not there.
  explicit Library(std::string_view device_name);

  /// If it throws, the old tiles stay.
  void set_tiles(std::shared_ptr<const Tiles> changed);
  /// Makes these the tiles that are searched.
  void offer(std::shared_ptr<const Tiles> changed);
  void offer_all_but(const std::vector<std::string>& banned);
  /// Needs the mutex held.
  Arrangement arrange(const Tensor& target, const Options& options, const Control& control);

  /// Null for the CPU.
  std::unique_ptr<DeviceLibrary> device;
  std::mutex mutex;
  Size tile_size;
  LibraryOptions cropping;
  /// Replaced, never changed, as mosaics share it.
  std::shared_ptr<const Tiles> tiles = std::make_shared<Tiles>();
  std::shared_ptr<const Tiles> offered = tiles;
  std::vector<Skipped> skipped;

  // Working memory, which stays for the next mosaic.
  IndexCache indexes{device.get()};
  std::vector<MatchScratch> scratch;
  std::vector<Site> pending;
  std::vector<Site> children;
  std::vector<uint8_t> splits;
  Assigner assigner;
  std::shared_ptr<Studio> studio;
};

}  // namespace smalti::mosaic
