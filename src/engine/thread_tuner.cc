#include "engine/thread_tuner.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace smalti::engine {
namespace {

/// Differences below this ratio are taken for noise.
constexpr double kMargin = 1.03;
constexpr int kWarmUpRuns = 2;

double median(double a, double b, double c) {
  return std::clamp(c, std::min(a, b), std::max(a, b));
}

int sum_of(const ThreadCounts& counts) { return std::accumulate(counts.begin(), counts.end(), 0); }

}  // namespace

int estimate_threads(const ops::Cost& cost, int max_threads) {
  constexpr double kFlopsPerSecond = 60e9;
  constexpr double kBytesPerSecond = 30e9;
  // To start a loop and bring its data to other cores, and for each thread that joins it.
  constexpr double kLoopSeconds = 3e-6;
  constexpr double kThreadSeconds = 0.3e-6;

  const double serial = std::max(cost.flops / kFlopsPerSecond, cost.bytes / kBytesPerSecond);
  const double threads =
      std::clamp<double>(std::round(std::sqrt(serial / kThreadSeconds)), 1, max_threads);
  const double parallel = serial / threads + kLoopSeconds + kThreadSeconds * threads;
  return parallel < serial ? static_cast<int>(threads) : 1;
}

ThreadTuner::ThreadTuner(const ThreadCounts& initial, std::vector<bool> fixed, int max_threads)
    : initial_(initial),
      fixed_(std::move(fixed)),
      max_threads_(max_threads),
      choices_{initial, initial, initial, initial},
      samples_(max_threads > 1 ? sample_index(kMixed, 0) : 0) {}

std::span<double> ThreadTuner::step_seconds() {
  if (phase_ != Phase::kSurvey) return {};
  const auto round = static_cast<int>(run_ / turn_count_);
  return std::span(samples_).subspan(sample_index(turns_[run_ % turn_count_], round),
                                     fixed_.size());
}

void ThreadTuner::record(double seconds) {
  if (phase_ == Phase::kSettled) return watch(seconds);
  if (phase_ == Phase::kWarmUp) {
    if (++run_ == kWarmUpRuns) start_survey();
    return;
  }
  totals_[turns_[run_ % turn_count_]][run_ / turn_count_] = seconds;
  if (++run_ == kRounds * turn_count_) phase_ == Phase::kSurvey ? finish_survey() : finish_duel();
}

double ThreadTuner::total_of(Choice choice) const {
  return median(totals_[choice][0], totals_[choice][1], totals_[choice][2]);
}

void ThreadTuner::start(Phase phase, std::initializer_list<Choice> turns) {
  phase_ = phase;
  run_ = 0;
  turn_count_ = 0;
  for (const Choice choice : turns) {
    if (choice == kBest || choices_[choice] != best()) turns_[turn_count_++] = choice;
  }
  if (turn_count_ == 1) phase_ = Phase::kSettled;
}

void ThreadTuner::start_survey() {
  for (size_t step = 0; step < fixed_.size(); ++step) {
    const int count = best()[step];
    const int stride = std::max(count / 8, 1);
    const int fewer = std::max(large_strides_ ? count / 2 : count - stride, 1);
    const int more = std::min(large_strides_ ? 2 * count : count + stride, max_threads_);
    choices_[kFewer][step] = fixed_[step] ? count : fewer;
    choices_[kMore][step] = fixed_[step] ? count : more;
  }
  surprises_ = 0;
  start(Phase::kSurvey, {kBest, kFewer, kMore});
}

void ThreadTuner::finish_survey() {
  const std::span surveyed = std::span(turns_).first(turn_count_);
  for (size_t step = 0; step < fixed_.size(); ++step) {
    double least = INFINITY;
    for (const Choice choice : surveyed) {
      const auto sample = [&](int round) { return samples_[sample_index(choice, round) + step]; };
      const double seconds = median(sample(0), sample(1), sample(2));
      if (choice != kBest && choices_[choice][step] == best()[step]) continue;
      if (seconds * kMargin >= least) continue;
      least = seconds;
      choices_[kMixed][step] = choices_[choice][step];
    }
  }

  Choice winner = kBest;
  for (const Choice choice : surveyed) {
    if (total_of(choice) * kMargin < total_of(winner)) winner = choice;
  }
  before_trial_ = {total_of(kBest), sum_of(best())};
  choices_[kBest] = choices_[winner];
  totals_[kBest] = totals_[kMixed] = totals_[winner];
  start(Phase::kDuel, {kBest, kMixed});
  if (phase_ != Phase::kDuel) finish_duel();
}

void ThreadTuner::finish_duel() {
  // Steps that were each timed beside other neighbours need not add up, hence the duel.
  const Choice winner = total_of(kMixed) < total_of(kBest) ? kMixed : kBest;
  choices_[kBest] = choices_[winner];
  current_ = {total_of(winner), sum_of(best())};
  if (current_.seconds < fastest_.seconds) fastest_ = current_;

  if (current_.threads != before_trial_.threads &&
      current_.seconds * kMargin < before_trial_.seconds) {
    idle_trials_ = 0;
    patience_ = kLeastPatience;
    return start_survey();
  }
  large_strides_ = !large_strides_;
  // With two threads, both strides are the same.
  if (++idle_trials_ < 2 && max_threads_ > 2) return start_survey();
  idle_trials_ = 0;
  large_strides_ = false;
  patience_ = std::min(2 * patience_, 64 * kLeastPatience);
  start(Phase::kSettled, {kBest});
}

void ThreadTuner::watch(double seconds) {
  constexpr double kSurprise = 1.3;
  constexpr int kEnoughSurprises = 8;
  const bool surprising =
      seconds > current_.seconds * kSurprise || seconds * kSurprise < current_.seconds;
  surprises_ = std::clamp(surprises_ + (surprising ? 1 : -1), 0, kEnoughSurprises);
  ++run_;
  // A core that has become free again does not show in runs that leave it alone.
  if ((surprises_ == kEnoughSurprises && run_ >= patience_) ||
      (run_ == 4 * patience_ && has_retreated())) {
    start_survey();
  }
}

bool ThreadTuner::has_retreated() const {
  // If the core was busy from the start, only the cost model knows of a faster choice.
  return !std::ranges::equal(best(), initial_, std::greater_equal()) ||
         (current_.threads < fastest_.threads && current_.seconds > fastest_.seconds * kMargin);
}

}  // namespace smalti::engine
