// Has a GPU find a short list of tiles for every cell at once. Repeat penalties, which depend on
// the cells before, are then applied to those lists.
#pragma once

#include "mosaic/search/cell_matcher.h"

namespace smalti::mosaic {

class DeviceMatcher final : public Matcher {
 public:
  /// Borrows all of these. The cell matcher must have been prepared for the sorted sites.
  struct Parts {
    DeviceLibrary& device;
    const CellMatcher& cells;
    const Grid& grid;
    std::span<const Site> sites;
    bool prunes;
    Ticker& ticker;
  };

  DeviceMatcher(const Parts& parts, const Pixels& target);

  void expect(std::span<const int32_t> cells, std::span<const int32_t> bars,
              int64_t wanted) override;
  int64_t find(int slot, Site site, const int32_t* times, std::span<Candidate> best) override;

  /// Spent on the device's work, the target's upload included.
  double seconds() const { return seconds_; }

 private:
  struct Found {
    /// In `candidates_`.
    int64_t first = 0;
    int64_t samples = 0;
  };

  /// Takes cells of one form, whose lists begin at `first`.
  void search(std::span<const int32_t> cells, std::span<const int32_t> bars, int64_t first);

  Parts parts_;
  int64_t wanted_ = 0;
  std::vector<Candidate> candidates_;
  /// By cell.
  std::vector<Found> found_;
  double seconds_ = 0;
};

}  // namespace smalti::mosaic
