// Folds a Mul by a constant for each column into the MatMul and bias before it, as DINOv2 and
// ConvNeXt have after each block. The residual that follows can then join the product too.
#include <cmath>

#include "ops/framework/operator.h"
#include "ops/math/weights.h"
#include "passes/channels.h"
#include "passes/editor.h"
#include "passes/passes.h"

namespace smalti::passes {
namespace {

/// For (x W + bias) * factors, where the Add's input `side` is the product.
bool fold_factors(graph::Graph& graph, graph::Node& product, graph::Node& add, size_t side,
                  graph::ValueId factors_id) {
  const ops::Args args(graph, product);
  if (!args.constant(1) || args.rank(1) != 2 || args.dtype(0) != DType::kFloat32) return false;
  const int64_t columns = args.shape(1)[ops::channel_axis(args)];
  const graph::Node reader = {.inputs = {factors_id, add.inputs[1 - side]}};
  const auto factors = vector_input({graph, reader}, 0, columns);
  auto bias = vector_input({graph, reader}, 1, columns);
  auto scale = vector_input(args, ops::kScale, columns, 1);
  if (!factors || !bias || !scale) return false;
  for (int64_t column = 0; column < columns; ++column) {
    if (!std::isfinite((*factors)[column])) return false;
    (*scale)[column] *= (*factors)[column];
    (*bias)[column] *= (*factors)[column];
  }
  product.set_input(ops::kScale, add_vector(graph, *scale));
  add.inputs[1 - side] = add_vector(graph, *bias);
  return true;
}

}  // namespace

void fold_layer_scale(graph::Graph& graph) {
  const Editor editor(graph);
  for (graph::Node& node : graph.nodes) {
    for (size_t sides = 0; node.op == "Mul" && sides < 4; ++sides) {
      graph::Node* add = editor.private_producer(node.inputs[sides / 2], "Add");
      graph::Node* product =
          add ? editor.private_producer(add->inputs[sides % 2], "MatMul") : nullptr;
      if (product != nullptr &&
          fold_factors(graph, *product, *add, sides % 2, node.inputs[1 - sides / 2]))
        Editor::hand_over(node, *add);
    }
  }
}

}  // namespace smalti::passes
