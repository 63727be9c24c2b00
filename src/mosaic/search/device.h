// A GPU, as a mosaic sees it: something that holds the tiles and finds the cheapest for many cells.
#pragma once

#include <memory>
#include <span>

#include "base/gpu.h"
#include "image/lab.h"
#include "image/resize/resampler.h"
#include "mosaic/search/search.h"

namespace smalti::mosaic {

/// A sampler, as data.
struct DeviceForm {
  image::Size size;
  bool is_lab;
  bool is_ciede2000;
  std::span<const int32_t> offsets;
  std::span<const LaneMask> masks;
};

/// The tiles, converted for one form.
class DeviceIndex {
 public:
  virtual ~DeviceIndex() = default;
  virtual int64_t bytes() const = 0;
};

/// A region of the target, and the part of a cell's samples that it is resized to.
struct DeviceCell {
  image::Region shown;
  image::Resampler resampler;
  image::Region part;
};

struct DeviceSearch {
  const DeviceIndex& index;
  /// The scheme's other hues.
  std::span<const int> turns;
  /// Empty, or for each tile 0 or Surcharge::kBarred.
  std::span<const int32_t> bars;
  bool prunes;
  /// Tiles for each cell.
  int64_t wanted;
};

/// For one thread at a time.
class DeviceLibrary {
 public:
  virtual ~DeviceLibrary() = default;

  /// Each is dense RGB. If it throws, the old tiles stay.
  virtual void set_tiles(image::Size size, std::span<const uint8_t* const> tiles) = 0;
  virtual std::unique_ptr<DeviceIndex> index(const DeviceForm& form,
                                             const image::Resampler& from_tile) = 0;

  /// The pixels are dense.
  virtual void set_target(const image::Pixels& target, int threads) = 0;
  /// Writes the cheapest tiles, in no order, for as many of the first cells as it has room for.
  /// Returns how many that was, which is at least one.
  virtual int64_t search(const DeviceSearch& job, std::span<const DeviceCell> cells,
                         std::span<Candidate> best) = 0;
};

}  // namespace smalti::mosaic

extern "C" smalti::mosaic::DeviceLibrary* smalti_cuda_new_library(
    const smalti::Gpu& gpu, const smalti::image::LabTables& lab);
