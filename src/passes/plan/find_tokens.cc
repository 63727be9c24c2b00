// Marks the products whose rows are the tokens of one sample, and which attention mixes anyway. A
// kernel may then let them affect each other's rounding. It may not under a mask, where a token
// must not depend on padding or on later tokens, nor where the rows could be those of a batch.
#include <algorithm>
#include <map>
#include <set>

#include "ops/framework/args.h"
#include "passes/passes.h"

namespace smalti::passes {
namespace {

bool is_unmasked(const graph::Graph& graph, const graph::Node& attention) {
  return std::ranges::all_of(attention.stages, [&](const graph::Node& stage) {
    if (stage.op != "Add" && stage.op != "Mul" && stage.op != "Div") return true;
    const Shape& shape = graph.values[stage.inputs[1]].shape;
    return shape.empty() || shape.back() == 1;
  });
}

bool keeps_matrices(const ops::Args& reshape) {
  const Shape& from = reshape.shape(0);
  return from.size() > 2 &&
         std::equal(from.end() - 2, from.end(), reshape.output_shape().end() - 2);
}

}  // namespace

void find_tokens(graph::Graph& graph) {
  // These go from [batch, heads, tokens, size] to a batch of tokens, and not to tokens of a batch.
  std::set<graph::ValueId> has_batch_first;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (node->op == "Transpose"
            ? node->attributes.get<ops::Ints>("perm", {}) == ops::Ints{0, 2, 1, 3}
            : node->op == "Reshape" && has_batch_first.contains(node->outputs[0]) &&
                  keeps_matrices({graph, *node}))
      has_batch_first.insert(node->inputs[0]);
  }
  // For each number of tokens, whether every attention of so many mixes them all.
  std::map<int64_t, bool> are_mixed;
  for (const graph::Node& node : graph.nodes) {
    if (node.op == "Softmax" && !graph.values[node.inputs[0]].shape.empty())
      are_mixed[graph.values[node.inputs[0]].shape.back()] = false;
    if (node.op != "FusedAttention") continue;
    const Shape& scores = graph.values[node.stages[0].outputs[0]].shape;
    const int64_t queries = scores.end()[-2];
    are_mixed.try_emplace(queries, true).first->second &= queries == scores.back() &&
                                                          is_unmasked(graph, node) &&
                                                          has_batch_first.contains(node.outputs[0]);
  }
  for (graph::Node& node : graph.nodes) {
    if (node.op != "MatMul") continue;
    const ops::Args args(graph, node);
    if (args.rank(0) == 3 && !args.flag("exact") && are_mixed[args.shape(0)[1]])
      node.attributes.set("has_tokens", 1);
  }
}

}  // namespace smalti::passes
