// Cuts each cell from the target when it is asked for, so that it is in cache while it is searched.
#pragma once

#include "base/os/memory.h"
#include "mosaic/search/assignment.h"
#include "mosaic/search/tile_index.h"

namespace smalti::mosaic {

/// What one thread keeps from cell to cell, and from mosaic to mosaic.
struct alignas(kCacheLine) MatchScratch {
  std::vector<uint8_t> rgb;
  std::vector<uint8_t> turned;
  std::vector<Patch> patches;
  std::vector<LaneMask> masks;
  Searcher searcher;
  double cut_seconds = 0;
  double match_seconds = 0;
};

class CellMatcher final : public Matcher {
 public:
  /// Borrows all of these. `scratch` has an entry for each slot.
  CellMatcher(const Pixels& target, const Grid& grid, const Options& options, const Rules& rules,
              Size tile_size, std::span<MatchScratch> scratch);

  /// Of the grey levels that would be compared.
  double entropy(int slot, Site site) const;

  /// Gets the indexes that these sites need, before any is searched.
  void prepare(std::span<const Site> sites, const Tiles& tiles, IndexCache& cache, Ticker& ticker);

  int64_t find(int slot, Site site, const int32_t* times, std::span<Candidate> best) override;

  const TileIndex& index_for(Site site) const { return *forms_[form_of(site)].index; }
  /// The part of a cell's samples that the target reaches.
  Region part_of(Site site) const;
  /// The scheme's other hues, in degrees.
  std::span<const int> turns() const;

 private:
  /// A step and a flip.
  struct Form {
    /// At the size that is compared.
    Outline outline;
    const TileIndex* index = nullptr;
  };

  size_t form_of(Site site) const { return site.step * Grid::kFlips + grid_.flip_of(site); }
  /// Returns the part of `rgb` that it wrote.
  Region cut(Site site, std::vector<uint8_t>& rgb) const;

  Pixels target_;
  const Grid& grid_;
  const Options& options_;
  const Rules& rules_;
  std::span<MatchScratch> scratch_;
  std::vector<Form> forms_;
};

}  // namespace smalti::mosaic
