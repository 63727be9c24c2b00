#include "ops/framework/evaluate.h"
#include "passes/passes.h"

namespace smalti::passes {

void fold_constants(graph::Graph& graph, bool dequantizes) {
  std::vector<graph::Node> kept;
  for (graph::Node& node : graph.nodes) {
    try {
      if ((dequantizes || !node.op.ends_with("DequantizeLinear")) &&
          ops::is_foldable({graph, node})) {
        ops::evaluate(graph, node);
        continue;
      }
    } catch (const InvalidInputError&) {
      // It may lie in a branch that is never taken, so leave it to fail when it is reached.
    }
    kept.push_back(std::move(node));
  }
  graph.nodes = std::move(kept);
}

}  // namespace smalti::passes
