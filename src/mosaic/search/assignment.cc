// With no limits on uses, each cell takes its cheapest tile given the cells before it.
#include "mosaic/search/assignment.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/fail.h"

namespace smalti::mosaic {

int64_t Rules::penalty_for(int64_t samples) const {
  return std::llround(repeat_penalty * kCostScale * static_cast<double>(samples));
}

void Rules::check_feasible(int64_t cells) const {
  const int64_t needed = ceil_div(cells, tiles);
  require(max_uses.value_or(needed) >= needed,
          "{} tiles cannot fill {} cells with a cap of {} on their uses; a cap of {} would do",
          tiles, cells, max_uses.value_or(0), needed);
  require(!use_all || cells >= tiles,
          "{} cells cannot show every one of {} tiles; make the cells smaller", cells, tiles);
}

void Neighbours::reset(std::span<const Site> sites) {
  sites_ = sites;
  tables_.clear();
  cells_.clear();
  for (auto begin = sites.begin(); begin != sites.end();) {
    const std::span step(begin, std::ranges::upper_bound(sites, begin->step, {}, &Site::step));
    const auto [left, right] = std::ranges::minmax(step, {}, &Site::column);
    const Region extent = {{left.column, right.column + 1},
                           {step.front().row, step.back().row + 1}};
    const int64_t first = std::ssize(cells_);
    tables_.resize(begin->step + 1, {extent, first});
    cells_.resize(first + extent.x.size() * extent.y.size(), -1);
    for (const Site& site : step) {
      cells_[first + (site.row - extent.y.begin) * extent.x.size() + site.column - extent.x.begin] =
          static_cast<int32_t>(begin++ - sites.begin());
    }
  }
}

bool Assigner::assign(std::span<const Site> sites, const Rules& rules, Matcher& matcher,
                      Ticker& ticker, std::span<Choice> choices) {
  const int64_t cells = std::ssize(sites);
  Job job = {sites, rules, matcher, ticker, choices};
  // A tile that is used once cannot repeat.
  if (rules.max_uses == 1 || (rules.use_all && cells == rules.tiles)) job.rules.repeat_range = 0;
  if (job.rules.repeat_range > 0) neighbours_.reset(sites);
  order_.resize(cells);
  std::iota(order_.begin(), order_.end(), 0);
  times_.resize(std::max<size_t>(times_.size(), ticker.threads()));
  ticker.begin("cells", cells);
  if (rules.use_all || rules.max_uses.value_or(cells) < cells) return share_out(job);
  choose_in_order(job);
  return false;
}

void Assigner::choose_in_order(const Job& job) {
  const int64_t range = job.rules.repeat_range;
  // A cell depends only on earlier waves, so those of one wave are chosen at once, and the result
  // is that of going row by row.
  const auto wave_of = [&](int32_t cell) {
    return range == 0 ? 0 : job.sites[cell].column + (range + 1) * job.sites[cell].row;
  };
  if (range > 0) {
    std::ranges::sort(order_, {}, [&](int32_t cell) { return std::pair(wave_of(cell), cell); });
    for (std::vector<int32_t>& times : times_) times.assign(job.rules.tiles, 0);
  }
  // Of one tile more than a cell has earlier neighbours, at least one is free of penalty.
  const int64_t wanted =
      std::min({2 * range * (range + 1) + 1, std::ssize(order_), job.rules.tiles});
  constexpr int64_t kMostExpectedTiles = 1 << 24;
  int64_t expected = 0;
  for (std::span<const int32_t> left = order_; !left.empty();) {
    const auto end = std::ranges::upper_bound(left, wave_of(left.front()), {}, wave_of);
    const int64_t wave = end - left.begin();
    if (expected < wave) {
      expected = std::clamp(kMostExpectedTiles / wanted, wave, std::ssize(left));
      job.matcher.expect(left.first(expected), {}, wanted);
    }
    expected -= wave;
    job.ticker.for_each(wave, [&](int64_t index, int slot) { choose(job, left[index], slot); });
    left = {end, left.end()};
  }
}

void Assigner::choose(const Job& job, int32_t cell, int slot) {
  const int range = job.rules.repeat_range;
  int32_t* times = range > 0 ? times_[slot].data() : nullptr;
  const auto count_repeats = [&](int32_t change) {
    if (times == nullptr) return;
    neighbours_.for_each(cell, range, /*earlier_only=*/true,
                         [&](int32_t other) { times[job.choices[other].tile] += change; });
  };
  count_repeats(1);
  Candidate best;
  const int64_t samples = job.matcher.find(slot, job.sites[cell], times, {&best, 1});
  best.cost -= Surcharge{times, job.rules.penalty_for(samples)}.on(best.tile);
  job.choices[cell] = {best.tile, static_cast<int32_t>(best.cost), static_cast<int32_t>(samples)};
  count_repeats(-1);
}

}  // namespace smalti::mosaic
