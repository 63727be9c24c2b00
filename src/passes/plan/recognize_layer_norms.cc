// Before opset 17, exporters spell layer normalisation in nine nodes, each a pass over the data.
#include "ops/framework/args.h"
#include "passes/editor.h"
#include "passes/passes.h"

namespace smalti::passes {
namespace {

using graph::Node;

bool is_mean_of_rows(const ops::Args& args) {
  const graph::Ints axes = args.ints(1, "axes").value_or(graph::Ints{});
  return axes.size() == 1 && (axes[0] == -1 || axes[0] == args.rank(0) - 1) &&
         args.flag("keepdims", true);
}

/// Matches (x - mean) / sqrt(mean((x - mean)^2) + epsilon) * scale, from its last node.
void recognize_layer_norm(const graph::Graph& graph, const Editor& editor, Node& product) {
  std::vector<Node*> parts;
  const auto back = [&](const Node* from, size_t input, std::string_view op, int uses = 1) {
    return parts.emplace_back(from ? editor.producer(from->inputs[input], op, uses) : nullptr);
  };
  const size_t scale_side = graph.values[product.inputs[0]].constant ? 0 : 1;
  const Node* quotient = back(&product, 1 - scale_side, "Div");
  const Node* padded = back(back(quotient, 1, "Sqrt"), 0, "Add");
  const Node* variance = back(padded, 0, "ReduceMean");
  const Node* square = back(variance, 0, "Pow");
  const Node* centred = back(square, 0, "Sub", 2);
  const Node* mean = back(centred, 1, "ReduceMean");
  if (mean == nullptr) return;

  const graph::Value& x = graph.values[mean->inputs[0]];
  const graph::Value& scale = graph.values[product.inputs[scale_side]];
  const std::optional<float> epsilon = editor.scalar(padded->inputs[1]);
  if (!epsilon || editor.scalar(square->inputs[1]) != 2 || centred->inputs[0] != mean->inputs[0] ||
      quotient->inputs[0] != centred->outputs[0] || !is_mean_of_rows({graph, *mean}) ||
      !is_mean_of_rows({graph, *variance}) || !scale.constant ||
      scale.shape != Shape{x.shape.back()} || x.shape != graph.values[product.outputs[0]].shape) {
    return;
  }
  product.op = "LayerNormalization";
  product.inputs = {mean->inputs[0], product.inputs[scale_side]};
  product.attributes.set("epsilon", *epsilon);
  for (Node* part : parts) Editor::absorb(product, *part);
}

/// The bias that follows.
void take_bias(const graph::Graph& graph, const Editor& editor, Node& sum) {
  Node* norm = editor.private_producer(sum.inputs[0], "LayerNormalization");
  const graph::Value& bias = graph.values[sum.inputs[1]];
  if (norm == nullptr || norm->inputs.size() > 2 || !bias.constant ||
      bias.shape != graph.values[norm->inputs[1]].shape) {
    return;
  }
  norm->inputs.push_back(sum.inputs[1]);
  Editor::hand_over(sum, *norm);
}

}  // namespace

void recognize_layer_norms(graph::Graph& graph) {
  const Editor editor(graph);
  for (Node& node : graph.nodes) {
    if (node.op == "Mul") recognize_layer_norm(graph, editor, node);
    if (node.op == "Add") take_bias(graph, editor, node);
  }
}

}  // namespace smalti::passes
