// Choosing a tile for every cell, under the rules on repeats and uses.
#pragma once

#include <algorithm>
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

  /// As Searcher::find, where `times` has each tile's penalty for a sample. Threads of different
  /// slots may call it at once. Returns how many samples the cell has.
  virtual int64_t find(int slot, Site site, const int32_t* times, std::span<Candidate> best) = 0;
};

struct Rules {
  int64_t tiles = 0;
  int repeat_range = 0;
  double repeat_penalty = 0;
  std::optional<int64_t> max_uses;
  bool use_all = false;
  /// More cells than this are given their tiles in groups, which is approximate.
  int64_t most_solved_at_once = 10'000;

  int min_distance = 0;

  /// How many rows and columns away a repeat can cost anything.
  int reach() const { return std::max(repeat_range, min_distance - 1); }
  /// For each sample, of one that lies so far away. Too near a one costs more than any tile can.
  int32_t penalty_at(int64_t columns, int64_t rows) const;
  /// Throws if so many cells cannot keep the rules, and names what would do.
  void check_feasible(int64_t cells) const;
};

struct Choice {
  int32_t tile = -1;
  /// With no penalty.
  int32_t cost = 0;
  int32_t samples = 0;
};

/// Finds a cell's neighbours, of any size. Two lie as far apart as the smaller cells' grid counts.
class Neighbours {
 public:
  /// The sites are sorted.
  void reset(std::span<const Site> sites);

  /// Calls visit(other, columns, rows) for each other cell within range, with how far away it is.
  template <class Visit>
  void for_each(int32_t cell, int64_t range, const Visit& visit) const {
    const Site site = sites_[cell];
    for (int step = 0; step < std::ssize(tables_); ++step) {
      const auto& [extent, first] = tables_[step];
      // Each step halves the cells.
      const int mine = std::max(step - site.step, 0), theirs = std::max(site.step - step, 0);
      const auto near = [&](int64_t at, Range all) {
        return overlap(
            {((at << mine) - range) >> theirs, ((((at + 1) << mine) - 1 + range) >> theirs) + 1},
            all);
      };
      const auto apart = [&](int64_t at, int64_t other) {
        return std::max<int64_t>({(other << theirs) - ((at + 1) << mine) + 1,
                                  (at << mine) - ((other + 1) << theirs) + 1, 0});
      };
      const Range columns = near(site.column, extent.x), rows = near(site.row, extent.y);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const int64_t start = first + (row - extent.y.begin) * extent.x.size() - extent.x.begin;
        for (int64_t column = columns.begin; column < columns.end; ++column) {
          const int32_t other = cells_[start + column];
          if (other != cell && other >= 0)
            visit(other, apart(site.column, column), apart(site.row, row));
        }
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

/// The place of a cell in the order in which cells choose. It is scattered, as rows would leave
/// stripes in flat areas. Only rows, though, keep the copies of a handful of tiles from touching.
int64_t turn_of(int64_t cell, int64_t cells, int64_t tiles);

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
  /// Sets what the tiles that a cell's neighbours have so far would pay there, and back to 0.
  void note_penalties(const Job& job, int32_t cell, std::vector<int32_t>& times) const;
  void clear_penalties(const Job& job, int32_t cell, std::vector<int32_t>& times) const;

  bool share_out(const Job& job);
  int64_t limit_uses(const Job& job, int64_t group, int64_t groups);
  void solve_group(const Job& job, std::span<const int32_t> cells, int64_t row);
  void spread_repeats(const Job& job, std::span<const int32_t> cells);
  bool improve(const Job& job, std::span<const int32_t> cells, int64_t member);
  int64_t penalty_with(const Job& job, int32_t cell, int32_t tile) const;

  Neighbours neighbours_;
  /// The cells, in the order in which they are worked on.
  std::vector<int32_t> order_;
  std::vector<int32_t> waves_;
  /// For each slot, or once for a group: Surcharge::times.
  std::vector<std::vector<int32_t>> times_;

  std::vector<std::vector<Candidate>> candidates_;
  std::vector<Uses> uses_;
  /// For each tile, the members of the group that have it.
  std::vector<std::vector<int32_t>> holders_;
  /// A row for each cell of the group, sorted by tile.
  std::vector<Edge> edges_;
  std::vector<Edge> chosen_;
  std::vector<int32_t> penalties_;
  Auction auction_;
};

}  // namespace smalti::mosaic
