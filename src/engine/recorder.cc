#include "engine/recorder.h"

#include "engine/plan.h"

namespace smalti::engine {
namespace {

std::vector<ValueInfo> described(const std::vector<graph::Value>& values) {
  std::vector<ValueInfo> result;
  for (const graph::Value& value : values) {
    std::vector<Dimension> axes;
    axes.reserve(value.shape.size());
    for (const int64_t size : value.shape) axes.push_back({size});
    result.push_back({value.name, value.dtype, std::move(axes), value.is_sequence});
  }
  return result;
}

}  // namespace

int Recorder::add_step(const ops::Step& step) {
  StepProfile& profile =
      steps_.emplace_back(StepProfile{.kernel = step.kernel,
                                      .threads = 0,
                                      .flops = step.cost.flops,
                                      .inputs = described(step.signature->inputs),
                                      .outputs = described(step.signature->outputs),
                                      .weight_bytes = step.signature->weight_bytes});
  for (const graph::Origin& origin : step.origins) {
    profile.nodes.push_back(origin.name);
    profile.operators.push_back(origin.op);
  }
  return trace_.add_name(fmt::format("{} ({})", step.origins[0].name, step.kernel));
}

int Recorder::names_for(const Plan& plan) {
  const auto [entry, is_new] = names_.try_emplace(&plan, static_cast<int>(steps_.size()));
  if (is_new) {
    plans_.push_back(plan.shared_from_this());
    for (const ops::Step& step : plan.steps()) add_step(step);
  }
  return entry->second;
}

int Recorder::name_for(const Plan& plan, const graph::Graph& evaluated, const graph::Node& node) {
  names_for(plan);
  const auto [entry, is_new] = names_.try_emplace(&node);
  if (is_new) {
    // What is evaluated is all constants, which would pass for weights.
    graph::Graph shapes = {.values = evaluated.values};
    for (graph::Value& value : shapes.values) value.constant = nullptr;
    entry->second = add_step({.kernel = "unplanned",
                              .origins = node.origins,
                              .signature = std::make_shared<const ops::Signature>(shapes, node)});
  }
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
  Profile profile = {std::move(steps_), runs, seconds / runs, trace_.to_json()};
  for (const auto& plan : plans_) {
    for (const auto& [key, steps] : plan->overruled()) profile.overruled[key] += steps;
  }
  return profile;
}

}  // namespace smalti::engine
