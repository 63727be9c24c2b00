// Finds attention by what it does, however its heads are arranged: a MatMul, any scaling,
// masking and rounding of its scores, a Softmax along their rows and a second MatMul. The same
// kernels then run on a few rows at a time, so no bit changes and the scores stay in cache.
#include <algorithm>

#include "base/shape.h"
#include "kernels/low_precision/tiles.h"
#include "ops/framework/args.h"
#include "passes/editor.h"
#include "passes/passes.h"

namespace smalti::passes {
namespace {

using graph::Node;

/// Both operands are computed, and have the same leading axes.
bool is_batched_product(const ops::Args& args) {
  const Shape& a = args.shape(0);
  const Shape& b = args.shape(1);
  return !args.constant(1) && a.size() >= 2 && a.size() == b.size() &&
         std::equal(a.begin(), a.end() - 2, b.begin()) && element_count(a) > 0;
}

bool is_along_rows(const ops::Args& softmax) {
  const int64_t axis = softmax.integer("axis", softmax.opset() < 13 ? 1 : -1);
  return axis == -1 || axis == softmax.rank(0) - 1;
}

/// From the second product back to the first, or empty.
std::vector<Node*> match(const graph::Graph& graph, const Editor& editor, Node& last) {
  std::vector<Node*> nodes = {&last};
  Node* rounding = editor.private_producer(last.inputs[0], "Activation");
  if (rounding != nullptr) nodes.push_back(rounding);
  Node* softmax = editor.private_producer(nodes.back()->inputs[0], "Softmax");
  // PyTorch zeroes the rows that are wholly masked: Where(IsNaN(p), 0, p).
  if (Node* where = editor.private_producer(last.inputs[0], "Where")) {
    Node* test = editor.private_producer(where->inputs[0], "IsNaN");
    if (test == nullptr || test->inputs[0] != where->inputs[2] ||
        editor.scalar(where->inputs[1]) != 0 ||
        graph.values[where->outputs[0]].shape != graph.values[where->inputs[2]].shape) {
      return {};
    }
    nodes.insert(nodes.end(), {where, test});
    softmax = editor.producer(where->inputs[2], "Softmax", 2);
  }
  if (softmax == nullptr || !is_batched_product({graph, last}) ||
      !is_along_rows({graph, *softmax})) {
    return {};
  }
  nodes.push_back(softmax);
  while (Node* node = editor.private_producer(nodes.back()->inputs[0])) {
    nodes.push_back(node);
    const ops::Args args(graph, *node);
    if (node->op == "MatMul") return is_batched_product(args) ? nodes : std::vector<Node*>();
    const bool adjusts_scores =
        node->op == "Add" || node->op == "Mul" || node->op == "Div" || node->op == "Activation";
    if (!adjusts_scores || args.shape(0) != args.output_shape()) break;
  }
  return {};
}

/// Keys and values are rounded for one use, which only many queries repay.
bool pays_in_bfloat16(const Shape& scores) {
  const kernels::Tile* tile = kernels::fastest_tile(kernels::WeightKind::kBfloat16);
  return tile != nullptr && tile->speed > 1 && std::min(scores.back(), scores.end()[-2]) >= 32;
}

}  // namespace

void fuse_attention(graph::Graph& graph, const Precision& precision) {
  const Editor editor(graph);
  for (Node& node : graph.nodes) {
    if (node.op != "MatMul") continue;
    const std::vector<Node*> nodes = match(graph, editor, node);
    if (nodes.empty()) continue;
    Node fused = {
        .op = "FusedAttention", .inputs = {nodes.back()->inputs[0]}, .outputs = node.outputs};
    for (Node* stage : nodes) {
      fused.stages.insert(fused.stages.begin(), *stage);
      if (stage->inputs.size() == 2) fused.inputs.push_back(stage->inputs[1]);
      Editor::absorb(fused, *stage);
    }
    if (precision.least_for(fused) != Precision::kFloat32 &&
        pays_in_bfloat16(graph.values[fused.stages[0].outputs[0]].shape))
      fused.quantization = {.weights = kernels::WeightKind::kBfloat16};
    node = std::move(fused);
  }
}

}  // namespace smalti::passes
