// The choice of threads, on simulated machines of 4 to 64 cores.
#include "engine/thread_tuner.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace smalti::engine {
namespace {

/// Unlike the cost model, it has a slow start-up for loops and a ceiling on bandwidth.
struct Machine {
  int cores;
  int free_cores = cores;

  double seconds(const ops::Cost& cost, int threads) const {
    const double working = std::min(threads, free_cores);
    const double work =
        std::max(cost.flops / (90e9 * working), cost.bytes / (15e9 * std::min(working, 6.0)));
    const double stalls = threads > free_cores ? 300e-6 + work : 0;
    return work + stalls + (threads > 1 ? 6e-6 + 0.8e-6 * threads : 0);
  }
};

class Simulation : public testing::TestWithParam<int> {
 protected:
  Simulation() {
    for (int block = 0; block < 6; ++block) {
      steps_.insert(steps_.end(), {{2e8 / (1 + block), 1e6}, {6e4, 2e4}, {5e6, 2e6}, {4e5, 8e5}});
    }
  }

  ThreadTuner make_tuner(bool fix_first = false) const {
    ThreadCounts initial;
    for (const ops::Cost& step : steps_) initial.push_back(estimate_threads(step, GetParam()));
    std::vector<bool> fixed(steps_.size());
    if (fix_first) initial[0] = fixed[0] = true;
    return {initial, fixed, GetParam()};
  }

  double total(const Machine& machine, const ThreadCounts& threads) const {
    double sum = 0;
    for (size_t i = 0; i < steps_.size(); ++i) sum += machine.seconds(steps_[i], threads[i]);
    return sum;
  }

  double best_global(const Machine& machine) const {
    double best = INFINITY;
    for (int count = 1; count <= machine.cores; ++count) {
      best = std::min(best, total(machine, ThreadCounts(steps_.size(), count)));
    }
    return best;
  }

  /// Returns how many of the runs were part of a trial.
  int run(ThreadTuner& tuner, const Machine& machine, int runs) {
    std::lognormal_distribution<double> noise(0, 0.02);
    int in_trials = 0;
    for (int i = 0; i < runs; ++i) {
      in_trials += !tuner.is_settled();
      const std::span times = tuner.step_seconds();
      double sum = 0;
      for (size_t step = 0; step < steps_.size(); ++step) {
        const double seconds = machine.seconds(steps_[step], tuner.next()[step]) * noise(random_);
        if (!times.empty()) times[step] = seconds;
        sum += seconds;
      }
      tuner.record(sum);
    }
    return in_trials;
  }

  std::vector<ops::Cost> steps_;
  std::mt19937 random_{0};
};
INSTANTIATE_TEST_SUITE_P(Cores, Simulation, testing::Values(4, 6, 8, 16, 24, 32, 64));

TEST_P(Simulation, TheCostModelGivesThreadsOnlyToStepsThatPay) {
  EXPECT_EQ(estimate_threads({6e4, 2e4}, GetParam()), 1);
  EXPECT_EQ(estimate_threads({1e9, 1e6}, GetParam()), GetParam());
}

TEST_P(Simulation, BeatsTheBestGlobalCountAndThenSeldomTriesAgain) {
  const Machine machine{GetParam()};
  ThreadTuner tuner = make_tuner();
  run(tuner, machine, 100);
  EXPECT_LT(total(machine, tuner.best()), best_global(machine));
  run(tuner, machine, 5000);
  EXPECT_LT(run(tuner, machine, 20000), 200);
  EXPECT_LT(total(machine, tuner.best()), best_global(machine));
}

TEST_P(Simulation, RestsWhereTheCostModelWasRight) {
  steps_.assign(4, {1e11, 1e6});
  const Machine machine{GetParam()};
  ThreadTuner tuner = make_tuner();
  run(tuner, machine, 100);
  EXPECT_EQ(tuner.best(), ThreadCounts(4, GetParam()));
  EXPECT_EQ(run(tuner, machine, 20000), 0);
}

TEST_P(Simulation, TakesCoresThatWereBusyAtTheStart) {
  const Machine idle{GetParam()};
  ThreadTuner tuner = make_tuner();
  run(tuner, {GetParam(), 2}, 300);
  run(tuner, idle, 5000);
  EXPECT_LT(total(idle, tuner.best()), 1.05 * best_global(idle));
}

TEST_P(Simulation, RetreatsFromABusyCoreAndReturnsToAFreeOne) {
  const Machine idle{GetParam()};
  const Machine busy{GetParam(), GetParam() - 1};
  ThreadTuner tuner = make_tuner();
  run(tuner, idle, 100);
  run(tuner, busy, 300);
  EXPECT_LT(total(busy, tuner.best()), 1.05 * best_global(busy));
  run(tuner, idle, 5000);
  EXPECT_LT(total(idle, tuner.best()), 1.05 * best_global(idle));
}

TEST_P(Simulation, LeavesFixedStepsAlone) {
  ThreadTuner tuner = make_tuner(true);
  for (int i = 0; i < 100; ++i) {
    ASSERT_EQ(tuner.next()[0], 1);
    run(tuner, {GetParam()}, 1);
  }
}

}  // namespace
}  // namespace smalti::engine
