// Chooses a number of threads for each step of a plan.
//
// A cost model makes the first choice. Real runs then correct it, since a step timed alone in a
// loop would have its weights in cache. A trial has two parts. In the survey, runs take turns with
// the current choice, with fewer threads and with more, and each step is timed. Then the best
// count of each step is put together, and in the duel it meets the survey's fastest whole choice.
// Trials go on, in small strides and in large ones, until neither pays. They start again
// when the time of a run has changed for good, as when a core becomes busy, and ever more seldom
// while a step has given up threads, in case the reason has passed.
#pragma once

#include <array>
#include <cmath>
#include <span>
#include <vector>

#include "ops/framework/schedule.h"

namespace smalti::engine {

/// By step.
using ThreadCounts = std::vector<int>;

/// The cost model's choice.
int estimate_threads(const ops::Cost& cost, int max_threads);

class ThreadTuner {
 public:
  /// Steps keep their `initial` count where `fixed` is set.
  ThreadTuner(const ThreadCounts& initial, std::vector<bool> fixed, int max_threads);

  /// The counts for the coming run.
  const ThreadCounts& next() const { return choices_[turns_[run_ % turn_count_]]; }
  const ThreadCounts& best() const { return choices_[kBest]; }
  bool is_settled() const { return phase_ == Phase::kSettled; }

  /// Where the coming run should put the seconds of each step. Empty if they are not needed.
  std::span<double> step_seconds();
  /// Reports that run. It allocates nothing.
  void record(double seconds);

 private:
  enum class Phase { kWarmUp, kSurvey, kDuel, kSettled };
  enum Choice { kBest, kFewer, kMore, kMixed, kChoices };
  static constexpr int kRounds = 3;
  static constexpr int64_t kLeastPatience = 16;

  void start(Phase phase, std::initializer_list<Choice> turns);
  void start_survey();
  void finish_survey();
  void finish_duel();
  void watch(double seconds);
  bool has_retreated() const;
  double total_of(Choice choice) const;
  size_t sample_index(Choice choice, int round) const {
    return (choice * kRounds + round) * fixed_.size();
  }

  ThreadCounts initial_;
  std::vector<bool> fixed_;
  int max_threads_;
  std::array<ThreadCounts, kChoices> choices_;
  std::array<std::array<double, kRounds>, kChoices> totals_{};
  std::vector<double> samples_;

  Phase phase_ = Phase::kWarmUp;
  std::array<Choice, 3> turns_{kBest};
  int turn_count_ = 1;
  /// Counted from the start of the phase.
  int64_t run_ = 0;

  struct Outcome {
    double seconds;
    /// Summed over the steps.
    int threads;
  };
  Outcome before_trial_{};
  Outcome current_{};
  Outcome fastest_{INFINITY, 0};
  /// Whether a survey halves and doubles, or moves by an eighth.
  bool large_strides_ = false;
  int idle_trials_ = 0;
  int surprises_ = 0;
  /// Runs between trials. It grows while they find nothing, as each costs a few slow runs.
  int64_t patience_ = kLeastPatience;
};

}  // namespace smalti::engine
