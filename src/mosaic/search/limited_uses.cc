// Assignment under a cap on uses, or with every tile used. The auction finds the least total cost.
// Too many cells for it are dealt into groups, each with its share of every tile's uses. A repeat
// penalty couples the cells, so it is only lowered afterwards, by exchanges.
#include <algorithm>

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
      const int64_t spare = job.rules.repeat_range > 0 ? kSpareChoices : 0;
      row = std::min(available, ceil_div(std::ssize(members), fewest_uses) + spare);
    }
    solve_group(job, members, row);
    if (job.rules.repeat_range > 0) spread_repeats(job, members);
  }
  return groups > 1 || job.rules.repeat_range > 0;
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
  used_.assign(job.rules.tiles, 0);
  for (const int32_t cell : cells) ++used_[job.choices[cell].tile];
  bool improved = true;
  for (int pass = 0; pass < kMostPasses && improved; ++pass) {
    improved = false;
    for (int64_t member = 0; member < std::ssize(cells); ++member) {
      job.ticker.tick();
      improved |= improve(job, cells, member);
    }
  }
}

/// Of the pairs that the cell would form with this tile. The later cell's samples set the rate.
int64_t Assigner::penalty_with(const Job& job, int32_t cell, int32_t tile) const {
  int64_t samples = 0;
  neighbours_.for_each(cell, job.rules.repeat_range, /*earlier_only=*/false, [&](int32_t other) {
    if (job.choices[other].tile == tile) samples += job.choices[std::max(cell, other)].samples;
  });
  return job.rules.penalty_for(samples);
}

/// Moves a repeating cell to a tile with room, or exchanges its tile, whichever gains most.
bool Assigner::improve(const Job& job, std::span<const int32_t> cells, int64_t member) {
  const size_t length = edges_.size() / cells.size();
  const auto row_of = [&](int64_t one) { return std::span(edges_).subspan(one * length, length); };
  const int32_t cell = cells[member];
  const Choice mine = job.choices[cell];
  const int64_t penalty = penalty_with(job, cell, mine.tile);
  if (penalty == 0) return false;

  struct {
    int64_t gain = 0;
    Edge taken;
    int32_t partner = -1;
    int32_t partner_cost;
  } best;
  // By the auction's prices, most tiles are too dear for any exchange to pay.
  constexpr int32_t kTooDear = -1;
  const int64_t budget = mine.cost + auction_.price_of(mine.tile) + penalty;
  costs_.assign(job.rules.tiles, kTooDear);
  for (const Edge edge : row_of(member)) {
    if (edge.tile == mine.tile) continue;
    if (edge.cost + auction_.price_of(edge.tile) < budget) costs_[edge.tile] = edge.cost;
    const int64_t most_gain = mine.cost + penalty - edge.cost;
    if (most_gain > best.gain && used_[mine.tile] > uses_[mine.tile].least &&
        used_[edge.tile] < uses_[edge.tile].most) {
      const int64_t gain = most_gain - penalty_with(job, cell, edge.tile);
      if (gain > best.gain) best = {gain, edge, -1, 0};
    }
  }
  for (int64_t other = 0; other < std::ssize(cells); ++other) {
    const int32_t partner = cells[other];
    const Choice theirs = job.choices[partner];
    if (costs_[theirs.tile] == kTooDear) continue;
    const std::span row = row_of(other);
    const auto given = std::ranges::lower_bound(row, mine.tile, {}, &Edge::tile);
    if (given == row.end() || given->tile != mine.tile) continue;
    int64_t gain = penalty + mine.cost + theirs.cost - costs_[theirs.tile] - given->cost;
    if (gain <= best.gain) continue;
    // If the two are neighbours, this counts pairs that the exchange would part: a safe error.
    gain += penalty_with(job, partner, theirs.tile) - penalty_with(job, partner, mine.tile) -
            penalty_with(job, cell, theirs.tile);
    if (gain > best.gain) best = {gain, {theirs.tile, costs_[theirs.tile]}, partner, given->cost};
  }
  if (best.gain == 0) return false;

  job.choices[cell] = {best.taken.tile, best.taken.cost, mine.samples};
  if (best.partner >= 0) {
    job.choices[best.partner] = {mine.tile, best.partner_cost, job.choices[best.partner].samples};
  } else {
    --used_[mine.tile];
    ++used_[best.taken.tile];
  }
  return true;
}

}  // namespace smalti::mosaic
