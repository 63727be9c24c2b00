#include "engine/executor.h"

#include <algorithm>

#include "base/clock.h"
#include "engine/recorder.h"
#include "ops/framework/evaluate.h"
#include "threads/float_mode.h"
#include "threads/pool.h"

namespace smalti::engine {

class Executor::Run final : public ops::SubgraphRunner {
 public:
  Run(Executor& executor, int max_threads, Recorder* recorder)
      : executor_(executor),
        max_threads_(max_threads),
        recorder_(recorder),
        lease_(*executor.workspaces_) {}

  std::vector<Tensor> run(const GraphPtr& graph, std::span<const Tensor> inputs) override {
    std::vector<Tensor> carried;
    for (std::shared_ptr<const Plan> plan = executor_.plans_.plan_for(graph, inputs);;) {
      std::vector<Tensor> outputs = plan->run(inputs, max_threads_, lease_.workspace(), recorder_);
      if (!plan->remainder()) return outputs;
      outputs.insert(outputs.begin(), inputs.begin(), inputs.end());
      inputs = carried = evaluate_unplanned(*plan, outputs);
      plan = executor_.plans_.plan_for(plan->remainder()->rest, inputs);
    }
  }

  const Timing& timing() { return lease_.workspace().timing; }

 private:
  std::vector<Tensor> evaluate_unplanned(const Plan& plan, std::span<const Tensor> inputs) {
    const graph::Graph& graph = plan.remainder().value().unplanned;
    graph::Graph known = {.values = graph.values};
    for (size_t i = 0; i < inputs.size(); ++i) {
      known.set_constant(graph.inputs[i], graph::make_constant(inputs[i]));
    }
    for (const graph::Node& node : graph.nodes) {
      const double start = recorder_ != nullptr ? now() : 0;
      ops::evaluate(known, node, this);
      // The steps of a subgraph record themselves.
      if (recorder_ != nullptr && !ops::operator_of(node).runs_subgraphs) {
        const double end = now();
        recorder_->record(recorder_->name_for(plan, known, node), 1, start, end);
      }
    }
    std::vector<Tensor> outputs;
    outputs.reserve(graph.outputs.size());
    for (const graph::ValueId id : graph.outputs)
      outputs.push_back(known.values[id].constant->tensor());
    return outputs;
  }

  Executor& executor_;
  int max_threads_;
  Recorder* recorder_;
  Workspaces::Lease lease_;
};

std::vector<Tensor> Executor::run(std::span<const Tensor> inputs, int max_threads,
                                  Recorder* recorder, Timing* timing) {
  const threads::BusyScope busy;
  const threads::FloatModeScope mode(threads::kKernelFloatMode);
  Run run(*this, max_threads, recorder);
  std::vector<Tensor> outputs = run.run(graph_, inputs);
  if (timing != nullptr) *timing = run.timing();
  for (Tensor& output : outputs) {
    if (output.items() != nullptr) output = output.clone();  // its items may be inputs or weights
  }
  return outputs;
}

void Executor::prepare(std::span<const Tensor> inputs, int max_threads) {
  plan(inputs);
  try {
    run(inputs, max_threads);
  } catch (const InvalidInputError&) {
    // The shapes were fine. Stand-ins need not be valid data, such as a divisor.
  }
}

void Executor::settle(std::span<const Tensor> inputs, int max_threads) {
  constexpr double kMaxSeconds = 3;
  const std::shared_ptr<const Plan> plan = plans_.plan_for(graph_, inputs);
  const double deadline = now() + kMaxSeconds;
  do {
    run(inputs, max_threads);
  } while (plan->is_tuning() && now() < deadline);
}

}  // namespace smalti::engine
