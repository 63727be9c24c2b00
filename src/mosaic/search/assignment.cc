// With no limits on uses, each cell takes its cheapest tile given the cells before it.
#include "mosaic/search/assignment.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "base/keyed_random.h"

namespace smalti::mosaic {

int32_t Rules::penalty_at(int64_t columns, int64_t rows) const {
  constexpr double kTooNear = 1 << 24;
  const double distance =
      std::max(std::sqrt(static_cast<double>(columns * columns + rows * rows)), 1.0);
  const double in_range = std::max(columns, rows) <= repeat_range ? repeat_penalty * kCostScale : 0;
  return static_cast<int32_t>((in_range + (distance < min_distance ? kTooNear : 0)) / distance);
}

int64_t turn_of(int64_t cell, int64_t cells, int64_t tiles) {
  return tiles <= 8 ? cell : permuted(cell, cells, /*key=*/1);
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
    tables_.resize(begin->step);
    tables_.push_back({extent, first});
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
  if (rules.max_uses == 1 || (rules.use_all && cells == rules.tiles))
    job.rules.repeat_range = job.rules.min_distance = 0;
  if (job.rules.reach() > 0) neighbours_.reset(sites);
  std::ranges::fill(choices, Choice());
  order_.resize(cells);
  std::iota(order_.begin(), order_.end(), 0);
  times_.resize(std::max<size_t>(times_.size(), ticker.threads()));
  ticker.begin("cells", cells);
  if (rules.use_all || rules.max_uses.value_or(cells) < cells) return share_out(job);
  choose_in_order(job);
  return false;
}

void Assigner::choose_in_order(const Job& job) {
  const int64_t cells = std::ssize(order_);
  const int reach = job.rules.reach();
  // A cell depends only on earlier waves, so those of one wave are chosen at once, and the result
  // is that of taking turns.
  waves_.assign(cells, reach > 0 ? -1 : 0);
  const auto wave_of = [&](int32_t cell) { return waves_[cell]; };
  int64_t most_earlier = 0;
  if (reach > 0) {
    for (int32_t cell = 0; cell < cells; ++cell)
      order_[turn_of(cell, cells, job.rules.tiles)] = cell;
    for (const int32_t cell : order_) {
      int32_t last = -1;
      int64_t earlier = 0;
      neighbours_.for_each(cell, reach, [&](int32_t other, int64_t, int64_t) {
        last = std::max(last, waves_[other]);
        earlier += waves_[other] >= 0 ? 1 : 0;
      });
      waves_[cell] = last + 1;
      most_earlier = std::max(most_earlier, earlier);
      job.ticker.tick();
    }
    std::ranges::sort(order_, {}, [&](int32_t cell) { return std::pair(wave_of(cell), cell); });
    for (std::vector<int32_t>& times : times_) times.assign(job.rules.tiles, 0);
  }
  // Of one tile more than a cell has earlier neighbours, at least one is free of penalty.
  const int64_t wanted = std::min(most_earlier + 1, job.rules.tiles);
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

void Assigner::note_penalties(const Job& job, int32_t cell, std::vector<int32_t>& times) const {
  neighbours_.for_each(cell, job.rules.reach(), [&](int32_t other, int64_t columns, int64_t rows) {
    if (const int32_t tile = job.choices[other].tile; tile >= 0)
      times[tile] = std::min(times[tile] + job.rules.penalty_at(columns, rows), 1 << 30);
  });
}

void Assigner::clear_penalties(const Job& job, int32_t cell, std::vector<int32_t>& times) const {
  if (const int64_t side = 2 * job.rules.reach() + 1; std::ssize(times) < 32 * side * side)
    return void(std::ranges::fill(times, 0));
  neighbours_.for_each(cell, job.rules.reach(), [&](int32_t other, int64_t, int64_t) {
    if (const int32_t tile = job.choices[other].tile; tile >= 0) times[tile] = 0;
  });
}

void Assigner::choose(const Job& job, int32_t cell, int slot) {
  const int32_t* times = job.rules.reach() > 0 ? times_[slot].data() : nullptr;
  if (times != nullptr) note_penalties(job, cell, times_[slot]);
  Candidate best;
  const int64_t samples = job.matcher.find(slot, job.sites[cell], times, {&best, 1});
  best.cost -= Surcharge{times, samples}.on(best.tile);
  job.choices[cell] = {best.tile, static_cast<int32_t>(best.cost), static_cast<int32_t>(samples)};
  if (times != nullptr) clear_penalties(job, cell, times_[slot]);
}

}  // namespace smalti::mosaic
