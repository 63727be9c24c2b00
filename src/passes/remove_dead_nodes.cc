#include <algorithm>

#include "passes/passes.h"

namespace smalti::passes {

void remove_dead_nodes(graph::Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  for (const graph::ValueId id : graph.outputs) needed[id] = true;
  const auto is_needed = [&](graph::ValueId id) { return id != graph::kAbsent && needed[id]; };

  std::vector<graph::Node> live;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::none_of(node->outputs.begin(), node->outputs.end(), is_needed)) continue;
    for (const graph::ValueId id : node->inputs) {
      if (id != graph::kAbsent) needed[id] = true;
    }
    live.push_back(std::move(*node));
  }
  std::reverse(live.begin(), live.end());
  graph = graph::extract(graph, std::move(live), graph.inputs, graph.outputs);
}

}  // namespace smalti::passes
