// Identity and Dropout cost nothing to run, but they would stand between nodes that can be fused.
#include <numeric>

#include "passes/passes.h"

namespace smalti::passes {

void remove_identities(graph::Graph& graph) {
  std::vector<graph::ValueId> source(graph.values.size());
  std::iota(source.begin(), source.end(), 0);
  const auto redirect = [&](std::vector<graph::ValueId>& ids) {
    for (graph::ValueId& id : ids) id = id == graph::kAbsent ? id : source[id];
  };
  for (graph::Node& node : graph.nodes) {
    redirect(node.inputs);
    if (node.op == "Identity" || node.op == "Dropout") source[node.outputs[0]] = node.inputs[0];
  }
  redirect(graph.outputs);
}

}  // namespace smalti::passes
