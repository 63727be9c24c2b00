#include "passes/specialize.h"

#include <algorithm>

#include "ops/evaluate.h"
#include "passes/passes.h"

namespace smalti::passes {
namespace {

using graph::kAbsent;
using graph::Node;
using graph::ValueId;

/// When a value becomes available.
enum class Stage { kInput, kPlanned, kUnplanned, kRest };

bool is_plannable(const ops::Args& args) {
  const ops::Operator& op = ops::operator_of(args.node());
  for (size_t input = 0; input < args.count(); ++input) {
    if (op.static_inputs.contains(input) && args.has(input) && !args.constant(input)) return false;
  }
  return op.lower != nullptr;
}

}  // namespace

Segment specialize(graph::Graph graph, std::span<const Shape> input_shapes) {
  for (size_t i = 0; i < graph.inputs.size(); ++i)
    graph.values[graph.inputs[i]].shape = input_shapes[i];

  std::vector<Stage> stages(graph.values.size(), Stage::kInput);
  std::vector<Node> planned;
  std::vector<Node> unplanned;
  std::vector<Node> rest;
  for (Node& node : graph.nodes) {
    const ops::Args args(graph, node);
    Stage stage = Stage::kPlanned;
    if (std::any_of(node.inputs.begin(), node.inputs.end(),
                    [&](ValueId id) { return id != kAbsent && stages[id] > Stage::kPlanned; })) {
      stage = Stage::kRest;
    } else if (ops::operator_of(node).reads_only_shapes || ops::is_foldable(args)) {
      ops::evaluate(graph, node);
      continue;
    } else if (is_plannable(args)) {
      ops::infer(graph, node);
    } else {
      stage = Stage::kUnplanned;
    }
    for (const ValueId id : node.outputs) {
      if (id != kAbsent) stages[id] = stage;
    }
    (stage == Stage::kPlanned     ? planned
     : stage == Stage::kUnplanned ? unplanned
                                  : rest)
        .push_back(std::move(node));
  }

  // The values that `readers` or `also` need from the stages [first, last].
  const auto needed = [&](const std::vector<Node>& readers, std::vector<ValueId> also, Stage first,
                          Stage last) {
    for (const Node& node : readers)
      also.insert(also.end(), node.inputs.begin(), node.inputs.end());
    std::erase_if(also, [&](ValueId id) {
      return id == kAbsent || graph.values[id].constant || stages[id] < first || stages[id] > last;
    });
    std::sort(also.begin(), also.end());
    also.erase(std::unique(also.begin(), also.end()), also.end());
    return also;
  };

  Segment segment;
  std::vector<ValueId> outputs = graph.outputs;
  if (!unplanned.empty()) {
    const std::vector<ValueId> carried =
        needed(rest, graph.outputs, Stage::kInput, Stage::kUnplanned);
    outputs = needed(unplanned, carried, Stage::kPlanned, Stage::kPlanned);
    std::vector<ValueId> available = graph.inputs;
    available.insert(available.end(), outputs.begin(), outputs.end());
    segment.remainder = {graph::extract(graph, std::move(unplanned), available, carried),
                         std::make_shared<const graph::Graph>(
                             graph::extract(graph, std::move(rest), carried, graph.outputs))};
  }
  graph.nodes = std::move(planned);
  graph.outputs = std::move(outputs);
  remove_dead_nodes(graph);
  segment.planned = std::move(graph);
  return segment;
}

}  // namespace smalti::passes
