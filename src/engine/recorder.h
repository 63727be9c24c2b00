// Collects a profile. While a run is on, it only appends raw times.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "ops/framework/schedule.h"
#include "smalti/profile.h"
#include "threads/trace.h"

namespace smalti::engine {

class Plan;

class Recorder {
 public:
  /// The name of the plan's first step, in the trace and for record(). The others follow it.
  int names_for(const Plan& plan);
  /// The same for a node of the plan that is evaluated unplanned.
  int name_for(const Plan& plan, const graph::Graph& evaluated, const graph::Node& node);

  void record(int name, int threads, double start, double end) {
    laps_.push_back({name, threads, start, end});
  }
  threads::Trace& trace() { return trace_; }

  /// Forgets the times so far, and makes room for `runs` times as many.
  void restart(int runs);

  Profile finish(int runs, double seconds);

 private:
  struct Lap {
    int name;
    int threads;
    double start;
    double end;
  };

  int add_step(const ops::Step& step);

  threads::Trace trace_;
  std::vector<StepProfile> steps_;
  /// By the address of a plan or node, which holding the plans keeps from being used again.
  std::map<const void*, int> names_;
  std::vector<std::shared_ptr<const Plan>> plans_;
  std::vector<Lap> laps_;
};

}  // namespace smalti::engine
