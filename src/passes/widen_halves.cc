#include <algorithm>
#include <utility>

#include "ops/framework/operator.h"
#include "passes/passes.h"

namespace smalti::passes {
namespace {

using graph::Graph;
using graph::Node;
using graph::ValueId;

void widen(Graph& graph, bool is_outermost) {
  std::vector<bool> was_half;
  for (graph::Value& value : graph.values) {
    was_half.push_back(value.dtype == DType::kFloat16);
    if (was_half.back()) value.dtype = DType::kFloat32;
  }
  const auto is_half = [&](ValueId id) {
    return id != graph::kAbsent && id < std::ssize(was_half) && was_half[id];
  };
  const auto narrow_twin = [&](ValueId id) {
    ops::require_support(!graph.values[id].is_sequence,
                         "a sequence of float16 cannot be an input or output");
    graph::Value twin = graph.values[id];
    twin.dtype = DType::kFloat16;
    graph.values[id].constant = nullptr;
    return graph.add_value(std::move(twin));
  };

  std::vector<Node> nodes;
  const auto cast = [&](ValueId from, ValueId to) {
    nodes.push_back({.op = "Cast",
                     .inputs = {from},
                     .outputs = {to},
                     .origins = {{"Cast", graph.values[to].name}}});
  };
  const auto widen_on_arrival = [&](ValueId& id) {
    const ValueId wide = std::exchange(id, narrow_twin(id));
    cast(id, wide);
  };
  const auto narrow_for_reader = [&](ValueId& id) {
    const ValueId wide = std::exchange(id, narrow_twin(id));
    cast(wide, id);
  };

  for (ValueId id = 0; id < std::ssize(was_half); ++id) {
    if (was_half[id] && graph.values[id].constant) cast(narrow_twin(id), id);
  }
  for (ValueId& id : graph.inputs) {
    if (is_outermost && is_half(id)) widen_on_arrival(id);
  }
  for (Node& node : graph.nodes) {
    for (auto& [name, attribute] : node.attributes) {
      auto* subgraph = std::get_if<graph::Subgraph>(&attribute);
      if (subgraph == nullptr) continue;
      Graph inner = *subgraph->graph;
      widen(inner, false);
      subgraph->graph = std::make_shared<const Graph>(std::move(inner));
    }
    if (node.op == "BitCast" && is_half(node.inputs[0])) narrow_for_reader(node.inputs[0]);
    const bool rounds = ops::operator_of(node).makes_halves && is_half(node.outputs[0]);
    const ValueId wide = node.outputs[0];
    if (rounds) node.outputs[0] = narrow_twin(wide);
    if (rounds && is_outermost) std::ranges::replace(graph.outputs, wide, node.outputs[0]);
    nodes.push_back(std::move(node));
    if (rounds) cast(nodes.back().outputs[0], wide);
  }
  for (ValueId& id : graph.outputs) {
    if (is_outermost && is_half(id)) narrow_for_reader(id);
  }
  graph.nodes = std::move(nodes);
}

}  // namespace

void widen_halves(Graph& graph) { widen(graph, true); }

}  // namespace smalti::passes
