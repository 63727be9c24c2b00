// An Add after a product becomes its bias, if it adds a constant row to a MatMul, or otherwise its
// residual, which is added while the result is still in registers.
#include <array>
#include <functional>

#include "ops/framework/operator.h"
#include "ops/nn/convolutions.h"
#include "passes/editor.h"
#include "passes/passes.h"

namespace smalti::passes {
namespace {

/// The input of `product` that `addend` can become.
std::optional<size_t> place_for(const ops::Args& product, const graph::Value& addend) {
  const std::string& op = product.node().op;
  if (!is_product(product.node()) || product.has(ops::kResidual)) return {};
  if (op == "MatMul" && addend.constant && !product.has(ops::kBias) && product.constant(1) &&
      product.rank(1) == 2 && addend.shape == Shape{product.output_shape().back()}) {
    return ops::kBias;
  }
  if (addend.shape == product.output_shape()) return ops::kResidual;
  return {};
}

/// Before it adds a residual. A depthwise layer would have to leave integers for that.
bool can_round_sums(const ops::Args& product) {
  const graph::Node& node = product.node();
  if (node.op != "Conv") return node.op == "MatMul" && node.quantization;
  const ops::ConvShape shape(product);
  if (shape.is_depthwise) return !node.quantization;
  return node.quantization || (shape.is_direct() && !shape.direct().is_paired());
}

void absorb_rounding(const graph::Graph& graph, const Editor& editor, graph::Node& add) {
  for (const int side : {0, 1}) {
    graph::Node* rounding = editor.private_producer(add.inputs[side], "Activation");
    if (rounding == nullptr || !rounding->activation.only_rounds()) continue;
    graph::Node* product = editor.private_producer(rounding->inputs[0]);
    if (product == nullptr || !can_round_sums({graph, *product}) ||
        place_for({graph, *product}, graph.values[add.inputs[1 - side]]) != ops::kResidual) {
      continue;
    }
    product->sums = rounding->activation.after;
    product->set_input(ops::kResidual, add.inputs[1 - side]);
    Editor::hand_over(*rounding, *product);
    return Editor::hand_over(add, *rounding);
  }
}

}  // namespace

void fuse_additions(graph::Graph& graph) {
  const Editor editor(graph);
  for (graph::Node& add : graph.nodes) {
    if (add.op == "Add") absorb_rounding(graph, editor, add);
    if (add.op != "Add") continue;
    const std::array products = {editor.private_producer(add.inputs[0]),
                                 editor.private_producer(add.inputs[1])};
    // Of two products take the later, which then need not move.
    const int later = std::less()(products[0], products[1]) ? 1 : 0;
    for (const int side : {later, 1 - later}) {
      graph::Node* product = products[side];
      if (product == nullptr) continue;
      const graph::ValueId addend = add.inputs[1 - side];
      if (const auto place = place_for({graph, *product}, graph.values[addend])) {
        product->set_input(*place, addend);
        Editor::hand_over(add, *product);
        break;
      }
    }
  }
}

}  // namespace smalti::passes
