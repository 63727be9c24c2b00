#include "mosaic/search/assignment.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "support/four_threads.h"

namespace smalti::mosaic {
namespace {

/// Random costs for a grid of cells with one sample each.
struct Problem final : Matcher {
  Problem(int rows, int its_columns, const Rules& its_rules, int spread, std::mt19937& random)
      : columns(its_columns), rules(its_rules), costs(rows * columns * rules.tiles) {
    for (int cell = 0; cell < rows * columns; ++cell)
      sites.push_back({0, cell / columns, cell % columns});
    for (int64_t& cost : costs) cost = random() % spread;
  }

  int64_t cost(int64_t cell, int64_t tile) const { return costs[cell * rules.tiles + tile]; }

  int64_t find(int /*slot*/, Site site, const int32_t* times, std::span<Candidate> best) override {
    const Surcharge surcharge = {times, 1};
    std::vector<Candidate> all;
    for (int32_t tile = 0; tile < rules.tiles; ++tile) {
      if (surcharge.bars(tile)) continue;
      all.push_back({cost(site.row * columns + site.column, tile) + surcharge.on(tile), tile});
    }
    std::ranges::partial_sort_copy(all, best);
    return 1;
  }

  std::vector<int32_t> solve() {
    const Control control;
    Ticker ticker(control);
    std::vector<Choice> choices(sites.size());
    approximate = Assigner().assign(sites, rules, *this, ticker, choices);
    std::vector<int32_t> tiles;
    for (const Choice choice : choices) {
      EXPECT_EQ(choice.cost, cost(std::ssize(tiles), choice.tile));
      tiles.push_back(choice.tile);
    }
    return tiles;
  }

  bool allows(const std::vector<int32_t>& tiles) const {
    std::vector<int64_t> uses(rules.tiles);
    for (const int32_t tile : tiles) ++uses[tile];
    const auto [fewest, most] = std::ranges::minmax(uses);
    return most <= rules.max_uses.value_or(most) && (fewest > 0 || !rules.use_all);
  }

  /// What a tile would cost at a cell, after the cells before it.
  int64_t cost_after(const std::vector<int32_t>& tiles, int cell, int32_t tile) const {
    int64_t sum = cost(cell, tile);
    const auto turn = [&](int one) { return turn_of(one, std::ssize(tiles), rules.tiles); };
    for (int other = 0; other < std::ssize(tiles); ++other) {
      if (tiles[other] != tile || turn(other) >= turn(cell)) continue;
      sum += rules.penalty_at(std::abs(sites[cell].column - sites[other].column),
                              std::abs(sites[cell].row - sites[other].row));
    }
    return sum;
  }

  int64_t total(const std::vector<int32_t>& tiles) const {
    int64_t sum = 0;
    for (int cell = 0; cell < std::ssize(tiles); ++cell)
      sum += cost_after(tiles, cell, tiles[cell]);
    return sum;
  }

  int columns;
  Rules rules;
  std::vector<int64_t> costs;
  std::vector<Site> sites;
  bool approximate = false;
};

Rules limits_for(int64_t cells, int64_t most_tiles, std::mt19937& random) {
  Rules rules = {.tiles = static_cast<int64_t>(1 + random() % most_tiles)};
  rules.use_all = rules.tiles <= cells && random() % 2 == 0;
  if (!rules.use_all || random() % 2 == 0) {
    rules.max_uses = ceil_div(cells, rules.tiles) + random() % 2;
  }
  return rules;
}

TEST(Assignment, WavesChooseAsTakingTurnsDoes) {
  std::mt19937 random(1);
  for (const int range : {0, 1, 2, 5, 100}) {
    Problem problem(
        13, 29,
        {.tiles = 12, .repeat_range = range, .repeat_penalty = 1, .min_distance = range % 3}, 200,
        random);
    const std::vector<int32_t> tiles = problem.solve();
    for (int cell = 0; cell < std::ssize(tiles); ++cell) {
      Candidate best;
      for (int32_t tile = 0; tile < 12; ++tile) {
        best = std::min(best, {problem.cost_after(tiles, cell, tile), tile});
      }
      ASSERT_EQ(tiles[cell], best.tile) << "range " << range << ", cell " << cell;
    }
    EXPECT_FALSE(problem.approximate);
  }
}

TEST(Assignment, LimitsAreMetAtTheLeastCostOfAll) {
  for (int seed = 0; seed < 400; ++seed) {
    std::mt19937 random(seed);
    const int cells = 1 + seed % 6;
    Problem problem(1, cells, limits_for(cells, 6, random), seed % 4 == 0 ? 3 : INT32_MAX, random);
    int64_t least = INT64_MAX;
    std::vector<int32_t> trial(cells);
    for (int carry = 0; carry < cells;) {
      if (problem.allows(trial)) least = std::min(least, problem.total(trial));
      for (carry = 0; carry < cells && ++trial[carry] == problem.rules.tiles;) trial[carry++] = 0;
    }
    const std::vector<int32_t> tiles = problem.solve();
    ASSERT_TRUE(problem.allows(tiles)) << seed;
    ASSERT_EQ(problem.total(tiles), least) << seed;
    EXPECT_FALSE(problem.approximate);
  }
}

TEST(Assignment, GroupsAndExchangesKeepTheLimits) {
  for (int seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const int rows = 5 + seed % 7, columns = 9 + seed % 5;
    Rules rules = limits_for(rows * columns, seed % 3 == 0 ? 9 : 160, random);
    rules.most_solved_at_once = 8 + random() % 36;
    rules.repeat_range = seed % 2;
    rules.repeat_penalty = 5;
    if (rules.max_uses >= rows * columns) continue;
    Problem problem(rows, columns, rules, 1000, random);
    ASSERT_TRUE(problem.allows(problem.solve())) << seed;
    EXPECT_TRUE(problem.approximate);
  }
}

TEST(Assignment, ExchangesLowerThePenalisedCost) {
  std::mt19937 random(3);
  Problem problem(12, 12, {.tiles = 20, .repeat_penalty = 8, .max_uses = 8}, 1000, random);
  const std::vector<int32_t> heedless = problem.solve();
  problem.rules.repeat_range = 1;
  const std::vector<int32_t> spread = problem.solve();
  EXPECT_TRUE(problem.approximate);
  EXPECT_TRUE(problem.allows(spread));
  EXPECT_LT(problem.total(spread), problem.total(heedless) * 0.7);
}

}  // namespace
}  // namespace smalti::mosaic
