// An activation is applied by the node before it, while the result is in registers or in cache.
#include <algorithm>
#include <utility>

#include "base/shape.h"
#include "ops/framework/operator.h"
#include "passes/editor.h"
#include "passes/passes.h"

namespace smalti::passes {

namespace {

/// One and then the other, if an Activation can say that.
std::optional<kernels::Activation> in_turn(kernels::Activation first, kernels::Activation second) {
  if (first.is_identity()) return second;
  if (second.only_rounds() && !first.after) {
    first.after = second.after;
    // Symmetric files have one grid on both sides of a ReLU. Rounding first then changes nothing.
    if (first.function == kernels::Function::kClip && first.before == first.after)
      first.before = {};
    return first;
  }
  if (!first.only_rounds() || second.before) return std::nullopt;
  second.before = first.after;
  return second;
}

/// Whether it gives most of its input's elements in another arrangement.
bool rearranges(const ops::Args& args) {
  const std::string& op = args.node().op;
  return (op == "Reshape" || op == "Transpose" || op == "Slice") &&
         2 * element_count(args.output_shape()) > element_count(args.shape(0));
}

}  // namespace

void fuse_activations(graph::Graph& graph) {
  const Editor editor(graph);
  for (graph::Node& node : graph.nodes) {
    const auto as_activation = ops::operator_of(node).as_activation;
    const ops::Args args(graph, node);
    if (as_activation == nullptr || args.dtype(0) != DType::kFloat32) continue;
    graph::Node* last = editor.private_producer(node.inputs[0]);
    graph::Node* producer = last;
    while (producer != nullptr && rearranges({graph, *producer}))
      producer = editor.private_producer(producer->inputs[0]);
    if (producer == nullptr) continue;
    const ops::Operator& entry = ops::operator_of(*producer);
    if (!entry.takes_activation && entry.as_activation == nullptr) continue;
    const auto both = in_turn(
        entry.takes_activation ? producer->activation : entry.as_activation({graph, *producer}),
        as_activation(args));
    if (!both) continue;
    if (!entry.takes_activation) {
      producer->op = "Activation";
      producer->inputs.resize(1);
    }
    producer->activation = *both;
    std::ranges::move(std::exchange(node.origins, {}), std::back_inserter(producer->origins));
    Editor::hand_over(node, *last);
  }
}

}  // namespace smalti::passes
