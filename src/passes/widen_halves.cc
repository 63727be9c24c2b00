#include <algorithm>
#include <array>
#include <unordered_map>
#include <utility>

#include "ops/framework/operator.h"
#include "passes/passes.h"

namespace smalti::passes {
namespace {

using graph::Graph;
using graph::Node;
using graph::ValueId;

/// These need no arithmetic, so a table that a Gather reads is never widened as a whole.
bool can_read_halves(const Node& node) {
  constexpr std::array kOperators = {"Cast",     "Concat",  "Expand",    "Flatten", "Gather",
                                     "Identity", "Reshape", "Shape",     "Slice",   "Split",
                                     "Squeeze",  "Tile",    "Transpose", "Trilu",   "Unsqueeze"};
  return std::ranges::count(kOperators, node.op) > 0;
}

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
  // For a widened value, the float16 that it came from.
  std::unordered_map<ValueId, ValueId> sources;
  const auto widen_on_arrival = [&](ValueId& id) {
    const ValueId wide = std::exchange(id, narrow_twin(id));
    cast(sources[wide] = id, wide);
  };
  const auto narrow_for_reader = [&](ValueId& id) {
    const ValueId wide = std::exchange(id, sources.contains(id) ? sources[id] : narrow_twin(id));
    if (!sources.contains(wide)) cast(wide, id);
  };

  for (ValueId id = 0; id < std::ssize(was_half); ++id) {
    if (was_half[id] && graph.values[id].constant) cast(sources[id] = narrow_twin(id), id);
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
    const bool reads_halves =
        node.op == "BitCast" ||
        (can_read_halves(node) && std::ranges::all_of(node.inputs, [&](ValueId id) {
           return !is_half(id) || sources.contains(id);
         }));
    for (ValueId& id : node.inputs) {
      if (reads_halves && is_half(id)) narrow_for_reader(id);
    }
    const bool gives_halves = reads_halves || ops::operator_of(node).makes_halves;
    const size_t place = nodes.size();
    for (ValueId& id : node.outputs) {
      if (gives_halves && is_half(id)) widen_on_arrival(id);
    }
    nodes.insert(nodes.begin() + place, std::move(node));
  }
  for (ValueId& id : graph.outputs) {
    if (is_outermost && is_half(id)) narrow_for_reader(id);
  }
  graph.nodes = std::move(nodes);
}

}  // namespace

void widen_halves(Graph& graph) { widen(graph, true); }

}  // namespace smalti::passes
