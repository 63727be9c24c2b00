// Runs a checked and simplified graph, segment by segment, planning each when it is first met.
#pragma once

#include <list>

#include "engine/plan_cache.h"

namespace smalti::engine {

class Executor {
 public:
  Executor(graph::Graph graph, PlanPolicy policy)
      : graph_(std::make_shared<const graph::Graph>(std::move(graph))), plans_(std::move(policy)) {}

  /// The inputs must have the graph's types. Any number of threads may call this at once. A device
  /// fills in `timing`.
  std::vector<Tensor> run(std::span<const Tensor> inputs, int max_threads,
                          Recorder* recorder = nullptr, Timing* timing = nullptr);

  /// Plans for inputs of these shapes, and runs on them, which may be stand-ins, to warm all else.
  void prepare(std::span<const Tensor> inputs, int max_threads);

  /// Runs until the threads of the first segment are tuned, or for a few seconds.
  void settle(std::span<const Tensor> inputs, int max_threads);

 private:
  class Run;

  GraphPtr graph_;
  PlanCache plans_;
  /// Under BriefLock. A list, since moving an element between lists allocates nothing.
  std::list<Workspace> idle_workspaces_;
};

}  // namespace smalti::engine
