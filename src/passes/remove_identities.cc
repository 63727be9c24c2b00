// Identity and Dropout cost nothing to run, but they would stand between nodes that can be fused.
#include <numeric>

#include "ops/framework/operator.h"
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
    const bool is_idle_dropout = node.op == "Dropout" && node.input(2) == graph::kAbsent &&
                                 node.outputs[0] != graph::kAbsent;
    // PyTorch writes one between each QuantizeLinear and DequantizeLinear.
    const bool is_idle_cast =
        node.op == "Cast" && ops::kBytes.contains(graph.values[node.inputs[0]].dtype) &&
        graph.values[node.inputs[0]].dtype == graph.values[node.outputs[0]].dtype;
    if (node.op == "Identity" || is_idle_dropout || is_idle_cast)
      source[node.outputs[0]] = node.inputs[0];
  }
  redirect(graph.outputs);
}

}  // namespace smalti::passes
