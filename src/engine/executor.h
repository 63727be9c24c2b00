// Runs a checked and simplified graph, segment by segment, planning each when it is first met.
#pragma once

#include "engine/plan_cache.h"
#include "engine/workspaces.h"

namespace smalti::engine {

class Executor {
 public:
  Executor(graph::Graph graph, PlanPolicy policy)
      : graph_(std::make_shared<const graph::Graph>(std::move(graph))), plans_(std::move(policy)) {}

  const GraphPtr& graph() const { return graph_; }

  /// The inputs must have the graph's types. Any number of threads may call this at once. A device
  /// fills in `timing`.
  std::vector<Tensor> run(std::span<const Tensor> inputs, int max_threads,
                          Recorder* recorder = nullptr, Timing* timing = nullptr);

  void plan(std::span<const Tensor> inputs) { plans_.plan_for(graph_, inputs); }

  /// Plans for inputs of these shapes, and runs on them, which may be stand-ins, to warm all else.
  void prepare(std::span<const Tensor> inputs, int max_threads);

  /// Runs until the threads of the first segment are tuned, or for a few seconds.
  void settle(std::span<const Tensor> inputs, int max_threads);

 private:
  class Run;

  GraphPtr graph_;
  PlanCache plans_;
  std::shared_ptr<Workspaces> workspaces_ = std::make_shared<Workspaces>();
};

}  // namespace smalti::engine
