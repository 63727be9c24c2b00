// A Conv also applies a number for each channel that cannot join its weights: PRelu's slopes, or a
// factor after an activation such as SiLU, which is what fold_channel_grids leaves there.
#include "ops/framework/operator.h"
#include "passes/channels.h"
#include "passes/editor.h"
#include "passes/passes.h"

namespace smalti::passes {

void fuse_channel_factors(graph::Graph& graph) {
  using kernels::Function;
  const Editor editor(graph);
  for (graph::Node& node : graph.nodes) {
    const kernels::Activation& own = node.activation;
    // Kernels apply slopes in registers, which is worth a row of equal ones.
    if (node.op == "Conv" && own.function == Function::kLeakyRelu && !own.before && !own.after) {
      const int64_t filters = graph.values[node.inputs[1]].shape[0];
      node.set_input(ops::kFactors, add_vector(graph, Channels(filters, own.alpha)));
    }
    const bool is_prelu = node.op == "PRelu";
    if ((!is_prelu && node.op != "Mul") || !own.only_rounds()) continue;
    graph::Node* conv = editor.private_producer(node.inputs[0], "Conv");
    if (conv == nullptr || conv->input(ops::kFactors) != graph::kAbsent) continue;
    kernels::Activation both = conv->activation;
    if (is_prelu ? !both.only_rounds() : both.function <= Function::kLeakyRelu || both.after)
      continue;
    const auto factors = channel_input({graph, node}, 1, graph.values[conv->inputs[1]].shape);
    if (!factors) continue;
    if (is_prelu) both = {.function = Function::kLeakyRelu, .before = both.after};
    both.after = own.after;
    conv->activation = both;
    conv->set_input(ops::kFactors, add_vector(graph, *factors));
    Editor::hand_over(node, *conv);
  }
}

}  // namespace smalti::passes
