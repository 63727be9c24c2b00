// Finds attention by what it does, however its heads are arranged: a MatMul, any scaling,
// masking and rounding of its scores, a Softmax along their rows and a second MatMul. They then
// run on a few rows at a time, so that the scores stay in cache.
#include <algorithm>
#include <cmath>

#include "base/shape.h"
#include "kernels/low_precision/narrow_head.h"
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

/// A last scaling by a positive number costs nothing within the softmax.
void fold_scale(const Editor& editor, Node& attention) {
  const auto last = std::ranges::find(attention.stages, "Softmax", &Node::op) - 1;
  if (last->op != "Mul" && last->op != "Div") return;
  const float number = editor.scalar(last->inputs[1]).value_or(0);
  if (!std::isnormal(number) || number < 0) return;
  attention.attributes.set("scale", last->op == "Mul" ? number : 1 / number);
  attention.stages.erase(last);
}

std::optional<kernels::Quantization> in_16_bits(const graph::Graph& graph, const Node& attention,
                                                Precision::Least least) {
  using kernels::WeightKind;
  const auto is_fast = [](WeightKind kind) {
    const kernels::Tile* tile = kernels::fastest_tile(kind);
    return tile != nullptr && tile->speed > 1;
  };
  const std::vector<Node>& stages = attention.stages;
  const Shape& scores = graph.values[stages[0].outputs[0]].shape;
  // Keys and values are rounded for one use, which only many queries repay.
  if (least == Precision::kFloat32 || std::min(scores.back(), scores.end()[-2]) < 32 ||
      std::ranges::count(stages, "Activation", &Node::op) > 0)
    return {};
  if (is_fast(WeightKind::kBfloat16)) return {{.weights = WeightKind::kBfloat16}};
  // All of a head's keys share a step, so under a mask the padding would affect the other tokens.
  if (least == Precision::kInt8 && is_fast(WeightKind::kNineBits) && stages[1].op == "Softmax" &&
      scores.back() <= kernels::kMostKeysInWords)
    return {{.weights = WeightKind::kNineBits}};
  return {};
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
    fold_scale(editor, fused);
    fused.quantization = in_16_bits(graph, fused, precision.least_for(fused));
    node = std::move(fused);
  }
}

}  // namespace smalti::passes
