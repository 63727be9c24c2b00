#include "passes/specialize.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "ops/control_flow.h"
#include "ops/evaluate.h"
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
  explicit Sorter(graph::Graph& graph)
      : graph_(graph), stages_(graph.values.size(), Stage::kInput) {
    put_first(std::move(graph.nodes));
  }

  void run() {
    while (!pending_.empty()) {
      Node node = std::move(pending_.back());
      pending_.pop_back();
      redirect(node.inputs);
      place(std::move(node));
    }
    redirect(graph_.outputs);
  }

  Stage stage_of(ValueId id) const {
    return id < std::ssize(stages_) ? stages_[id] : Stage::kInput;
  }
  std::vector<Node>& nodes(Stage stage) { return nodes_[static_cast<size_t>(stage)]; }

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
    pending_.insert(pending_.end(), std::make_move_iterator(nodes.rbegin()),
                    std::make_move_iterator(nodes.rend()));
  }

  void redirect(std::vector<ValueId>& ids) const {
    for (ValueId& id : ids) {
      if (const auto source = sources_.find(id); source != sources_.end()) id = source->second;
    }
  }

  void place(Node node) {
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
    nodes(stage).push_back(std::move(node));
  }

  graph::Graph& graph_;
  /// The next one is last.
  std::vector<Node> pending_;
  std::vector<Stage> stages_;
  std::array<std::vector<Node>, 4> nodes_;
  /// What the output of each Identity is another name for.
  std::unordered_map<ValueId, ValueId> sources_;
};

void set_input_shapes(graph::Graph& graph, std::span<const Shape> shapes) {
  for (size_t i = 0; i < graph.inputs.size(); ++i) graph.values[graph.inputs[i]].shape = shapes[i];
}

}  // namespace

std::vector<std::optional<Shape>> infer_shapes(graph::Graph graph,
                                               std::span<const Shape> input_shapes) {
  set_input_shapes(graph, input_shapes);
  std::vector<std::optional<Shape>> shapes(graph.values.size());
  Sorter sorter(graph);
  try {
    sorter.run();
  } catch (const Error&) {
    // What came before the node that these shapes do not suit still holds.
  }
  for (ValueId id = 0; id < std::ssize(shapes); ++id) shapes[id] = sorter.shape_of(id);
  return shapes;
}

Segment specialize(graph::Graph graph, std::span<const Shape> input_shapes) {
  set_input_shapes(graph, input_shapes);
  Sorter sorter(graph);
  sorter.run();
  std::vector<Node>& unplanned = sorter.nodes(Stage::kUnplanned);
  std::vector<Node>& rest = sorter.nodes(Stage::kRest);

  // The values that `readers` or `also` need from the stages [first, last].
  const auto needed = [&](const std::vector<Node>& readers, std::vector<ValueId> also, Stage first,
                          Stage last) {
    for (const Node& node : readers)
      also.insert(also.end(), node.inputs.begin(), node.inputs.end());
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
    segment.remainder = {graph::extract(graph, std::move(unplanned), available, carried),
                         std::make_shared<const graph::Graph>(
                             graph::extract(graph, std::move(rest), carried, graph.outputs))};
  }
  graph.nodes = std::move(sorter.nodes(Stage::kPlanned));
  graph.outputs = std::move(outputs);
  remove_dead_nodes(graph);
  segment.planned = std::move(graph);
  return segment;
}

}  // namespace smalti::passes
