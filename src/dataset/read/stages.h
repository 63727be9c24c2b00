// Accounting for a pipeline's time, stage by stage.
#pragma once

#include <array>
#include <atomic>
#include <string_view>

#include "threads/trace.h"

namespace smalti::dataset {

enum class Stage { kRead, kDecode, kPreprocess, kModel, kWrite, kIdle };

constexpr std::array<std::string_view, 6> kStageNames = {"read",  "decode", "preprocess",
                                                         "model", "write",  "idle"};

/// Sums the time of a job's computing threads. It may be used from any thread.
class StageClock {
 public:
  explicit StageClock(threads::Trace* trace = nullptr) : trace_(trace) {
    if (trace_ == nullptr) return;
    for (size_t stage = 0; stage < kStageNames.size(); ++stage) {
      names_[stage] = trace_->add_name(std::string(kStageNames[stage]));
    }
  }

  void add(Stage stage, double seconds) { seconds_[static_cast<size_t>(stage)] += seconds; }

  /// Time that a thread was idle for want of memory.
  void add_held_back(double seconds) { held_back_ += seconds; }
  double held_back() const { return held_back_; }

  /// Shows work in the trace only: for threads that do I/O beside the computing ones.
  void show(Stage stage, double start, double end) {
    if (trace_ != nullptr) trace_->record(names_[static_cast<size_t>(stage)], start, end);
  }

  /// Work that the calling thread did, with `threads` - 1 helpers.
  void record(Stage stage, double start, double end, int threads = 1) {
    add(stage, (end - start) * threads);
    show(stage, start, end);
  }

  double seconds(Stage stage) const { return seconds_[static_cast<size_t>(stage)]; }

 private:
  threads::Trace* trace_;
  std::array<int, kStageNames.size()> names_{};
  std::array<std::atomic<double>, kStageNames.size()> seconds_{};
  std::atomic<double> held_back_{0};
};

}  // namespace smalti::dataset
