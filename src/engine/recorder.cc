#include "engine/recorder.h"

#include "engine/plan.h"

namespace smalti::engine {

int Recorder::add_step(const std::vector<graph::Origin>& origins, const std::string& kernel,
                       double flops) {
  StepProfile& step =
      steps_.emplace_back(StepProfile{.kernel = kernel, .threads = 0, .flops = flops});
  for (const graph::Origin& origin : origins) {
    step.nodes.push_back(origin.name);
    step.operators.push_back(origin.op);
  }
  return trace_.add_name(fmt::format("{} ({})", origins[0].name, kernel));
}

int Recorder::names_for(const Plan& plan) {
  const auto [entry, is_new] = names_.try_emplace(&plan, static_cast<int>(steps_.size()));
  if (is_new) {
    plans_.push_back(plan.shared_from_this());
    for (const ops::Step& step : plan.steps()) add_step(step.origins, step.kernel, step.cost.flops);
  }
  return entry->second;
}

int Recorder::name_for(const Plan& plan, const graph::Node& node) {
  names_for(plan);
  const auto [entry, is_new] = names_.try_emplace(&node);
  if (is_new) entry->second = add_step(node.origins, "unplanned", 0);
  return entry->second;
}

void Recorder::restart(int runs) {
  const size_t count = laps_.size() * runs;
  laps_.assign(count, {});  // touches the pages now
  laps_.clear();
  trace_.clear_events();
}

Profile Recorder::finish(int runs, double seconds) {
  for (const Lap& lap : laps_) {
    steps_[lap.name].seconds += (lap.end - lap.start) / runs;
    steps_[lap.name].threads = lap.threads;
    trace_.record(lap.name, lap.start, lap.end);
  }
  std::erase_if(steps_, [](const StepProfile& step) { return step.threads == 0; });
  return {std::move(steps_), runs, seconds / runs, trace_.to_json()};
}

}  // namespace smalti::engine
