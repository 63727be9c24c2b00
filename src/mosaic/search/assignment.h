// Choosing a tile for every cell, under the rules on repeats and uses.
#pragma once

#include <optional>

#include "mosaic/grid/grid.h"
#include "mosaic/search/auction.h"
#include "mosaic/search/search.h"
#include "mosaic/ticker.h"

namespace smalti::mosaic {

/// All that assignment knows of pictures.
class Matcher {
 public:
  virtual ~Matcher() = default;

  /// Names the cells that will be asked for until the next call, so that a device can search them
  /// all at once. Their answers lie among the `wanted` cheapest tiles that `bars` allows.
  virtual void expect(std::span<const int32_t> /*cells*/, std::span<const int32_t> /*bars*/,
                      int64_t /*wanted*/) {}

  /// As Searcher::find, where `times` counts repeat penalties. Threads of different slots may call
  /// it at once. Returns how many samples the cell has.
  virtual int64_t find(int slot, Site site, const int32_t* times, std::span<Candidate> best) = 0;
};

struct Rules {
  int64_t tiles = 0;
  /// Zero if there is no penalty.
  int repeat_range = 0;
  double repeat_penalty = 0;
  std::optional<int64_t> max_uses;
  bool use_all = false;
  /// More cells than this are given their tiles in groups, which is approximate.
  int64_t most_solved_at_once = 10'000;

  /// The cost of one repeat.
  int64_t penalty_for(int64_t samples) const;
  /// Throws if so many cells cannot keep the rules, and names what would do.
  void check_feasible(int64_t cells) const;
};

struct Choice {
  int32_t tile = -1;
  /// With no penalty.
  int32_t cost = 0;
  int32_t samples = 0;
};

/// Finds a cell's neighbours among those of its own size.
class Neighbours {
 public:
  /// The sites are sorted.
  void reset(std::span<const Site> sites);

  /// Calls visit(cell) for each other cell within range, or only for those that come earlier.
  template <class Visit>
  void for_each(int32_t cell, int64_t range, bool earlier_only, const Visit& visit) const {
    const Site site = sites_[cell];
    const auto& [extent, first] = tables_[site.step];
    const Range columns = overlap({site.column - range, site.column + range + 1}, extent.x);
    const Range rows = overlap({site.row - range, site.row + range + 1}, extent.y);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t start = first + (row - extent.y.begin) * extent.x.size() - extent.x.begin;
      for (int64_t column = columns.begin; column < columns.end; ++column) {
        const int32_t other = cells_[start + column];
        if (other == cell && earlier_only) return;
        if (other != cell && other >= 0) visit(other);
      }
    }
  }

 private:
  struct Table {
    Region extent;
    int64_t first;
  };
  std::span<const Site> sites_;
  std::vector<Table> tables_;
  /// The cell at each place of each table, or -1.
  std::vector<int32_t> cells_;
};

/// It keeps its memory from one mosaic to the next.
class Assigner {
 public:
  /// Fills `choices` for the sorted sites. Returns whether the result is only approximate.
  bool assign(std::span<const Site> sites, const Rules& rules, Matcher& matcher, Ticker& ticker,
              std::span<Choice> choices);

 private:
  struct Job {
    std::span<const Site> sites;
    Rules rules;
    Matcher& matcher;
    Ticker& ticker;
    std::span<Choice> choices;
  };

  void choose_in_order(const Job& job);
  void choose(const Job& job, int32_t cell, int slot);

  bool share_out(const Job& job);
  int64_t limit_uses(const Job& job, int64_t group, int64_t groups);
  void solve_group(const Job& job, std::span<const int32_t> cells, int64_t row);
  void spread_repeats(const Job& job, std::span<const int32_t> cells);
  bool improve(const Job& job, std::span<const int32_t> cells, int64_t member);
  int64_t penalty_with(const Job& job, int32_t cell, int32_t tile) const;

  Neighbours neighbours_;
  /// The cells, in the order in which they are worked on.
  std::vector<int32_t> order_;
  /// For each slot, or once for a group: Surcharge::times.
  std::vector<std::vector<int32_t>> times_;

  std::vector<std::vector<Candidate>> candidates_;
  std::vector<Uses> uses_;
  std::vector<int32_t> used_;
  /// A row for each cell of the group, sorted by tile.
  std::vector<Edge> edges_;
  std::vector<Edge> chosen_;
  std::vector<int32_t> costs_;
  Auction auction_;
};

}  // namespace smalti::mosaic
