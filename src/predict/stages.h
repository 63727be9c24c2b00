// Accounting for a job's time, stage by stage.
#pragma once

#include <array>
#include <string_view>

#include "dataset/read/stages.h"
#include "smalti/predict.h"

// The folder's own name is taken by the function smalti::predict.
namespace smalti::job {

using dataset::Stage;
using dataset::StageClock;

/// In the order of Stage, and so of its names.
constexpr std::array kStageSeconds = {&StageTimes::read,       &StageTimes::decode,
                                      &StageTimes::preprocess, &StageTimes::model,
                                      &StageTimes::write,      &StageTimes::idle};

struct StageField {
  std::string_view name;
  double StageTimes::*seconds;
};

constexpr auto kStages = [] {
  std::array<StageField, kStageSeconds.size()> stages = {};
  for (size_t i = 0; i < stages.size(); ++i)
    stages[i] = {dataset::kStageNames[i], kStageSeconds[i]};
  return stages;
}();

/// Whatever no stage has claimed of `thread_seconds` was idle.
inline StageTimes times_of(const StageClock& clock, double thread_seconds) {
  StageTimes times;
  for (size_t stage = 0; stage < kStages.size(); ++stage) {
    times.*kStages[stage].seconds = clock.seconds(static_cast<Stage>(stage));
    thread_seconds -= times.*kStages[stage].seconds;
  }
  if (thread_seconds > 0) times.idle += thread_seconds;
  return times;
}

}  // namespace smalti::job
