// Assignment under a cap on uses, or with every tile used. The auction finds the least total cost.
// Too many cells for it are dealt into groups, each with its share of every tile's uses. A repeat
// penalty couples the cells, so it is only lowered afterwards, by exchanges.
#include <algorithm>
#include <array>

#include "base/keyed_random.h"
#include "mosaic/search/assignment.h"

namespace smalti::mosaic {
namespace {

/// Tiles that a cell keeps in view to move to, beyond those that the best assignment can need.
constexpr int64_t kSpareChoices = 32;
constexpr int kMostPasses = 6;

/// How many of a tile's uses fall to a group. Uses are dealt round, like the cells, so that no
/// group has fewer uses than cells, nor more first uses.
Uses share_of_uses(int64_t tile, const Rules& rules, int64_t cap, int64_t group, int64_t groups) {
  const int64_t last_tiles = rules.tiles % groups;
  const int64_t stride = tile < rules.tiles - last_tiles ? 1 : last_tiles;
  int64_t most = cap / groups;
  const int64_t rest = cap % groups;
  for (int64_t use = 0; use < rest; ++use) most += (tile + use * stride) % groups == group ? 1 : 0;
  return {rules.use_all && tile % groups == group ? 1 : 0, static_cast<int32_t>(most)};
}

}  // namespace

bool Assigner::share_out(const Job& job) {
  const int64_t cells = std::ssize(job.sites);
  const int64_t at_once = job.rules.most_solved_at_once;
  // An approximation might as well be a quick one.
  const int64_t groups = cells <= at_once ? 1 : ceil_div(4 * cells, at_once);
  if (groups > 1) {
    for (int64_t cell = 0; cell < cells; ++cell) order_[cell] = permuted(cell, cells, /*key=*/0);
  }
  std::span<const int32_t> left = order_;
  for (int64_t group = 0; group < groups; ++group) {
    const std::span members = left.first(cells / groups + (group < cells % groups ? 1 : 0));
    left = left.subspan(members.size());

    const int64_t available = limit_uses(job, group, groups);
    int64_t row = available;
    if (!job.rules.use_all) {
      // Among so many of its cheapest tiles, a cell always finds one with room.
      const int64_t fewest_uses = std::max<int64_t>(*job.rules.max_uses / groups, 1);
      const int64_t spare = job.rules.reach() > 0 ? kSpareChoices : 0;
      row = std::min(available, ceil_div(std::ssize(members), fewest_uses) + spare);
    }
    solve_group(job, members, row);
    if (job.rules.reach() > 0) spread_repeats(job, members);
  }
  return groups > 1 || job.rules.reach() > 0;
}

/// Returns how many tiles the group may use.
int64_t Assigner::limit_uses(const Job& job, int64_t group, int64_t groups) {
  const int64_t cells = std::ssize(job.sites);
  const int64_t cap = std::min(job.rules.max_uses.value_or(cells), cells);
  uses_.clear();
  times_[0].clear();
  for (int64_t tile = 0; tile < job.rules.tiles; ++tile) {
    uses_.push_back(share_of_uses(tile, job.rules, cap, group, groups));
    times_[0].push_back(uses_.back().most > 0 ? 0 : Surcharge::kBarred);
  }
  return std::ranges::count(times_[0], 0);
}

void Assigner::solve_group(const Job& job, std::span<const int32_t> cells, int64_t row) {
  edges_.resize(cells.size() * row);
  chosen_.resize(cells.size());
  candidates_.resize(times_.size());
  job.matcher.expect(cells, times_[0], row);
  job.ticker.for_each(std::ssize(cells), [&](int64_t member, int slot) {
    std::vector<Candidate>& best = candidates_[slot];
    best.resize(row);
    job.choices[cells[member]].samples =
        job.matcher.find(slot, job.sites[cells[member]], times_[0].data(), best);
    std::ranges::sort(best, {}, &Candidate::tile);
    std::ranges::transform(best, &edges_[member * row], [](Candidate one) {
      return Edge{one.tile, static_cast<int32_t>(one.cost)};
    });
  });
  auction_.solve(edges_, uses_, chosen_, [&] { job.ticker.tick(); });
  for (size_t member = 0; member < cells.size(); ++member) {
    job.choices[cells[member]].tile = chosen_[member].tile;
    job.choices[cells[member]].cost = chosen_[member].cost;
  }
}

void Assigner::spread_repeats(const Job& job, std::span<const int32_t> cells) {
  holders_.assign(job.rules.tiles, {});
  penalties_.assign(job.rules.tiles, 0);
  for (int32_t member = 0; member < std::ssize(cells); ++member)
    holders_[job.choices[cells[member]].tile].push_back(member);
  bool improved = true;
  for (int pass = 0; pass < kMostPasses && improved; ++pass) {
    improved = false;
    for (int64_t member = 0; member < std::ssize(cells); ++member) {
      job.ticker.tick();
      improved |= improve(job, cells, permuted(member, std::ssize(cells), pass));
    }
  }
}

/// Of the pairs that the cell would form with this tile.
int64_t Assigner::penalty_with(const Job& job, int32_t cell, int32_t tile) const {
  int64_t sum = 0;
  neighbours_.for_each(cell, job.rules.reach(), [&](int32_t other, int64_t columns, int64_t rows) {
    if (job.choices[other].tile == tile) sum += job.rules.penalty_at(columns, rows);
  });
  return sum * job.choices[cell].samples;
}

/// Moves a repeating cell to a tile with room, or exchanges its tile, whichever gains most. It
/// tries only a few partners, so that a pass takes time in proportion to the table of costs.
bool Assigner::improve(const Job& job, std::span<const int32_t> cells, int64_t member) {
  constexpr size_t kTriedTiles = 6, kTriedHolders = 12;
  const size_t length = edges_.size() / cells.size();
  const auto row_of = [&](int64_t one) { return std::span(edges_).subspan(one * length, length); };
  const int32_t cell = cells[member];
  const Choice mine = job.choices[cell];
  if (penalty_with(job, cell, mine.tile) == 0) return false;
  note_penalties(job, cell, penalties_);
  const auto gain_of = [&](Edge edge) {
    return mine.cost - edge.cost +
           int64_t{penalties_[mine.tile] - penalties_[edge.tile]} * mine.samples;
  };

  struct {
    int64_t gain = 0;
    Edge taken;
    int32_t partner = -1;
    int32_t partner_cost;
  } best;
  // The auction's prices tell what a tile's holders would lose by giving it up.
  std::array<std::pair<int64_t, Edge>, kTriedTiles> promising{};
  for (const Edge edge : row_of(member)) {
    const int64_t gain = gain_of(edge);
    if (gain > best.gain && std::ssize(holders_[mine.tile]) > uses_[mine.tile].least &&
        std::ssize(holders_[edge.tile]) < uses_[edge.tile].most) {
      best = {gain, edge, -1, 0};
    }
    const int64_t promise = gain + auction_.price_of(mine.tile) - auction_.price_of(edge.tile);
    if (promise <= promising.back().first) continue;
    promising.back() = {promise, edge};
    for (size_t at = kTriedTiles - 1; at > 0 && promising[at - 1].first < promise; --at)
      std::swap(promising[at - 1], promising[at]);
  }
  for (const auto& [promise, edge] : promising) {
    if (promise <= best.gain) break;
    const std::vector<int32_t>& holders = holders_[edge.tile];
    for (size_t tried = 0; tried < std::min(holders.size(), kTriedHolders); ++tried) {
      const int32_t other =
          holders[(member + tried * holders.size() / std::min(holders.size(), kTriedHolders)) %
                  holders.size()];
      const std::span row = row_of(other);
      const auto given = std::ranges::lower_bound(row, mine.tile, {}, &Edge::tile);
      if (given == row.end() || given->tile != mine.tile) continue;
      int64_t gain = gain_of(edge) + job.choices[cells[other]].cost - given->cost;
      if (gain <= best.gain) continue;
      // If the two are neighbours, this counts pairs that the exchange would part: a safe error.
      gain +=
          penalty_with(job, cells[other], edge.tile) - penalty_with(job, cells[other], mine.tile);
      if (gain > best.gain) best = {gain, edge, other, given->cost};
    }
  }
  clear_penalties(job, cell, penalties_);
  if (best.gain == 0) return false;

  const auto give = [&](int64_t one, Edge edge) {
    Choice& choice = job.choices[cells[one]];
    std::erase(holders_[choice.tile], one);
    holders_[edge.tile].push_back(static_cast<int32_t>(one));
    choice = {edge.tile, edge.cost, choice.samples};
  };
  give(member, best.taken);
  if (best.partner >= 0) give(best.partner, {mine.tile, best.partner_cost});
  return true;
}

}  // namespace smalti::mosaic
