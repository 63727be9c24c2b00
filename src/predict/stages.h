// Accounting for a job's time, stage by stage.
#pragma once

#include <array>
#include <atomic>
#include <string_view>

#include "smalti/predict.h"
#include "threads/trace.h"

// The folder's own name is taken by the function smalti::predict.
namespace smalti::job {

enum class Stage { kRead, kDecode, kPreprocess, kModel, kWrite, kIdle };

struct StageField {
  std::string_view name;
  double StageTimes::*seconds;
};

/// In the order of Stage.
constexpr std::array<StageField, 6> kStages = {{{"read", &StageTimes::read},
                                                {"decode", &StageTimes::decode},
                                                {"preprocess", &StageTimes::preprocess},
                                                {"model", &StageTimes::model},
                                                {"write", &StageTimes::write},
                                                {"idle", &StageTimes::idle}}};

/// Sums the time of a job's computing threads. It may be used from any thread.
class StageClock {
 public:
  explicit StageClock(threads::Trace* trace = nullptr) : trace_(trace) {
    if (trace_ == nullptr) return;
    for (size_t stage = 0; stage < kStages.size(); ++stage) {
      names_[stage] = trace_->add_name(std::string(kStages[stage].name));
    }
  }

  void add(Stage stage, double seconds) { seconds_[static_cast<size_t>(stage)] += seconds; }

  /// Shows work in the trace only: for threads that do I/O beside the computing ones.
  void show(Stage stage, double start, double end) {
    if (trace_ != nullptr) trace_->record(names_[static_cast<size_t>(stage)], start, end);
  }

  /// Work that the calling thread did, with `threads` - 1 helpers.
  void record(Stage stage, double start, double end, int threads = 1) {
    add(stage, (end - start) * threads);
    show(stage, start, end);
  }

  /// Whatever no stage has claimed of `thread_seconds` was idle.
  StageTimes times(double thread_seconds) const {
    StageTimes times;
    for (size_t stage = 0; stage < kStages.size(); ++stage) {
      times.*kStages[stage].seconds = seconds_[stage];
      thread_seconds -= seconds_[stage];
    }
    if (thread_seconds > 0) times.idle += thread_seconds;
    return times;
  }

 private:
  threads::Trace* trace_;
  std::array<int, kStages.size()> names_{};
  std::array<std::atomic<double>, kStages.size()> seconds_{};
};

}  // namespace smalti::job
