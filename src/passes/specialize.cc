#include "passes/specialize.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "ops/control/control_flow.h"
#include "ops/framework/evaluate.h"
#include "passes/passes.h"

namespace smalti::passes {
namespace {

using graph::kAbsent;
using graph::Node;
using graph::ValueId;

/// When a value becomes available.
enum class Stage { kInput, kPlanned, kUnplanned, kRest };

bool has_static_inputs(const ops::Args& args) {
  const ops::Operator& op = ops::operator_of(args.node());
  for (size_t input = 0; input < args.count(); ++input) {
    if (op.static_inputs.contains(input) && args.has(input) && !args.constant(input)) return false;
  }
  return true;
}

/// Goes through the nodes in order. Each is folded, replaced by others, or given a stage.
class Sorter {
 public:
  Sorter(graph::Graph& frame, const std::vector<NodePtr>& nodes)
      : graph_(frame),
        pending_(nodes.rbegin(), nodes.rend()),
        stages_(frame.values.size(), Stage::kInput) {}

  void run() {
    while (!pending_.empty()) {
      NodePtr node = std::move(pending_.back());
      pending_.pop_back();
      place(redirected(std::move(node)));
    }
    redirect(graph_.outputs);
  }

  Stage stage_of(ValueId id) const {
    return id < std::ssize(stages_) ? stages_[id] : Stage::kInput;
  }
  std::vector<NodePtr>& nodes(Stage stage) { return nodes_[static_cast<size_t>(stage)]; }

  /// Absent until run() has come to it, and for ever if it depends on data.
  std::optional<Shape> shape_of(ValueId id) const {
    if (const auto source = sources_.find(id); source != sources_.end()) id = source->second;
    const bool is_input = std::count(graph_.inputs.begin(), graph_.inputs.end(), id) > 0;
    const graph::Value& value = graph_.values[id];
    if (is_input || value.constant || stage_of(id) == Stage::kPlanned) return value.shape;
    return std::nullopt;
  }

 private:
  void put_first(std::vector<Node> nodes) {
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      pending_.push_back(std::make_shared<const Node>(std::move(*node)));
    }
  }

  void redirect(std::vector<ValueId>& ids) const {
    for (ValueId& id : ids) {
      if (const auto source = sources_.find(id); source != sources_.end()) id = source->second;
    }
  }

  NodePtr redirected(NodePtr node) const {
    const auto is_alias = [&](ValueId id) { return sources_.contains(id); };
    if (std::none_of(node->inputs.begin(), node->inputs.end(), is_alias)) return node;
    auto copy = std::make_shared<Node>(*node);
    redirect(copy->inputs);
    return copy;
  }

  void place(NodePtr shared) {
    const Node& node = *shared;
    if (node.op == "Identity") {
      sources_[node.outputs[0]] = node.inputs[0];
      return;
    }
    const ops::Args args(graph_, node);
    const ops::Operator& op = ops::operator_of(node);
    const auto is_late = [&](ValueId id) {
      return id != kAbsent && stage_of(id) > Stage::kPlanned;
    };
    Stage stage = Stage::kUnplanned;
    if (std::any_of(node.inputs.begin(), node.inputs.end(), is_late)) {
      stage = Stage::kRest;
    } else if (op.reads_only_shapes || ops::is_foldable(args)) {
      return ops::evaluate(graph_, node);
    } else if (const graph::Subgraph* taken = ops::known_branch(args)) {
      const std::span captured = std::span(node.inputs).subspan(taken->first_capture);
      return put_first(graph::splice(graph_, *taken->graph, captured, node.outputs));
    } else if (has_static_inputs(args)) {
      if (ops::expands(args)) return put_first(ops::expand(graph_, node));
      if (op.lower != nullptr) {
        ops::infer(graph_, node);
        stage = Stage::kPlanned;
      }
    }
    stages_.resize(graph_.values.size(), Stage::kInput);
    for (const ValueId id : node.outputs) {
      if (id != kAbsent) stages_[id] = stage;
    }
    nodes(stage).push_back(std::move(shared));
  }

  graph::Graph& graph_;
  /// The next one is last.
  std::vector<NodePtr> pending_;
  std::vector<Stage> stages_;
  std::array<std::vector<NodePtr>, 4> nodes_;
  /// What the output of each Identity is another name for.
  std::unordered_map<ValueId, ValueId> sources_;
};

graph::Graph frame_of(const graph::Graph& graph, std::span<const Shape> input_shapes) {
  graph::Graph frame = {.values = graph.values, .inputs = graph.inputs, .outputs = graph.outputs};
  for (size_t i = 0; i < frame.inputs.size(); ++i) {
    frame.values[frame.inputs[i]].shape = input_shapes[i];
  }
  return frame;
}

std::vector<NodePtr> shared_nodes(const GraphPtr& graph) {
  std::vector<NodePtr> nodes;
  nodes.reserve(graph->nodes.size());
  for (const Node& node : graph->nodes) nodes.emplace_back(graph, &node);
  return nodes;
}

std::vector<Node> copies_of(const std::vector<NodePtr>& nodes) {
  std::vector<Node> copies;
  copies.reserve(nodes.size());
  for (const NodePtr& node : nodes) copies.push_back(*node);
  return copies;
}

/// Values that the nodes do not use are left blank, and only inputs and outputs keep their names.
TailPtr tail_of(const graph::Graph& graph, std::vector<NodePtr> nodes,
                std::vector<ValueId> inputs) {
  std::vector<graph::Value> values(graph.values.size());
  const auto keep_unnamed = [&](const std::vector<ValueId>& ids) {
    for (const ValueId id : ids) {
      if (id == kAbsent) continue;
      const auto& [name, dtype, shape, constant, is_sequence, is_guessed, grid] = graph.values[id];
      values[id] = {{}, dtype, shape, constant, is_sequence, is_guessed, grid};
    }
  };
  for (const NodePtr& node : nodes) {
    keep_unnamed(node->inputs);
    keep_unnamed(node->outputs);
  }
  for (const ValueId id : inputs) values[id] = graph.values[id];
  for (const ValueId id : graph.outputs) values[id] = graph.values[id];
  return std::make_shared<const Tail>(
      Tail{{.values = std::move(values), .inputs = std::move(inputs), .outputs = graph.outputs},
           std::move(nodes)});
}

Segment cut(graph::Graph graph, const std::vector<NodePtr>& nodes) {
  Sorter sorter(graph, nodes);
  sorter.run();
  const std::vector<NodePtr>& unplanned = sorter.nodes(Stage::kUnplanned);
  std::vector<NodePtr>& rest = sorter.nodes(Stage::kRest);

  // The values that `readers` or `also` need from the stages [first, last].
  const auto needed = [&](const std::vector<NodePtr>& readers, std::vector<ValueId> also,
                          Stage first, Stage last) {
    for (const NodePtr& node : readers) {
      also.insert(also.end(), node->inputs.begin(), node->inputs.end());
    }
    std::erase_if(also, [&](ValueId id) {
      return id == kAbsent || graph.values[id].constant || sorter.stage_of(id) < first ||
             sorter.stage_of(id) > last;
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
    segment.remainder = {graph::extract(graph, copies_of(unplanned), available, carried),
                         tail_of(graph, std::move(rest), carried)};
  }
  graph.nodes = copies_of(sorter.nodes(Stage::kPlanned));
  graph.outputs = std::move(outputs);
  remove_dead_nodes(graph);
  segment.planned = std::move(graph);
  return segment;
}

}  // namespace

std::vector<std::optional<Shape>> infer_shapes(graph::Graph graph,
                                               std::span<const Shape> input_shapes) {
  graph::Graph frame = frame_of(graph, input_shapes);
  std::vector<std::optional<Shape>> shapes(frame.values.size());
  Sorter sorter(frame, shared_nodes(std::make_shared<const graph::Graph>(std::move(graph))));
  try {
    sorter.run();
  } catch (const Error&) {
    // What came before the node that these shapes do not suit still holds.
  }
  for (ValueId id = 0; id < std::ssize(shapes); ++id) shapes[id] = sorter.shape_of(id);
  return shapes;
}

Segment specialize(const GraphPtr& graph, std::span<const Shape> input_shapes) {
  return cut(frame_of(*graph, input_shapes), shared_nodes(graph));
}

Segment specialize(const TailPtr& tail, std::span<const Shape> input_shapes) {
  return cut(frame_of(tail->frame, input_shapes), tail->nodes);
}

}  // namespace smalti::passes
