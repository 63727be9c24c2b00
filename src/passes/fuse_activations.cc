// An activation is applied by the node before it, while the result is in registers or in cache.
#include "ops/framework/operator.h"
#include "passes/editor.h"
#include "passes/passes.h"

namespace smalti::passes {

void fuse_activations(graph::Graph& graph) {
  const Editor editor(graph);
  for (graph::Node& node : graph.nodes) {
    const auto as_activation = ops::operator_of(node).as_activation;
    const ops::Args args(graph, node);
    if (as_activation == nullptr || args.dtype(0) != DType::kFloat32) continue;
    graph::Node* producer = editor.private_producer(node.inputs[0]);
    if (producer == nullptr || !ops::operator_of(*producer).takes_activation ||
        !producer->activation.is_identity()) {
      continue;
    }
    producer->activation = as_activation(args);
    Editor::hand_over(node, *producer);
  }
}

}  // namespace smalti::passes
