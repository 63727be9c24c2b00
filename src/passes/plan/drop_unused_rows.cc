// Where only some rows of a value are read, as the class token is after a transformer's last layer,
// the nodes that work row by row compute only those. No bit changes.
#include <algorithm>

#include <utility>

#include "base/shape.h"
#include "graph/builder.h"
#include "ops/framework/evaluate.h"
#include "ops/framework/operator.h"
#include "passes/passes.h"

namespace smalti::passes {
namespace {

using graph::kAbsent;
using graph::Node;
using graph::ValueId;

/// Rows lie along the last axis but one.
int64_t rows_of(const Shape& shape) { return shape.size() < 2 ? 1 : shape.end()[-2]; }

/// How many of the first rows of its input a Gather or Slice reads, if it cuts off no more.
std::optional<int64_t> rows_taken(const ops::Args& args) {
  const int64_t axis = args.rank(0) - 2;
  const auto is_rows = [&](int64_t given) { return given == axis || given == -2; };
  if (args.node().op == "Gather" && args.constant(1) && element_count(args.shape(1)) == 1 &&
      is_rows(args.integer("axis", 0)) && args.ints(1)[0] >= 0) {
    return args.ints(1)[0] + 1;
  }
  if (args.node().op != "Slice" || !args.has(3) || (args.has(4) && args.ints(4) != ops::Ints{1}))
    return std::nullopt;
  if (args.ints(3).size() != 1 || !is_rows(args.ints(3)[0])) return std::nullopt;
  return args.ints(1)[0] >= 0 && args.ints(2)[0] > 0 ? std::optional(args.ints(2)[0])
                                                     : std::nullopt;
}

/// Whether each row of the result comes from the same row of this input.
bool passes_rows(const ops::Args& args, size_t input) {
  const Node& node = args.node();
  if (node.outputs.size() != 1 || args.rank(input) < 3 ||
      rows_of(args.shape(input)) != rows_of(args.output_shape())) {
    return false;
  }
  if (node.op == "MatMul") return args.rank(1) > 1 && (input == 0 || input == ops::kResidual);
  if (node.op == "LayerNormalization") return input == 0 && args.axis(-1) == args.rank(0) - 1;
  return ops::operator_of(node).is_elementwise;
}

/// Whether every input that has rows passes them on.
bool works_by_row(const ops::Args& args) {
  bool has_rows = false;
  for (size_t input = 0; input < args.count(); ++input) {
    if (!args.has(input) || (args.node().op == "MatMul" && input == 1)) continue;
    if (passes_rows(args, input)) {
      has_rows = true;
    } else if (rows_of(args.shape(input)) != 1 || input == 0) {
      return false;
    }
  }
  return has_rows;
}

}  // namespace

void drop_unused_rows(graph::Graph& graph) {
  // Of each value, so many of the first rows are read.
  std::vector<int64_t> needed(graph.values.size());
  for (const ValueId id : graph.outputs) needed[id] = INT64_MAX;
  std::vector<bool> is_cut(graph.nodes.size());
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    const ops::Args args(graph, node);
    const int64_t wanted = args.has_output(0) ? needed[node.outputs[0]] : 0;
    is_cut[index] = wanted > 0 && wanted < rows_of(args.output_shape()) && works_by_row(args);
    for (size_t input = 0; input < args.count(); ++input) {
      if (!args.has(input)) continue;
      const int64_t rows = is_cut[index] && passes_rows(args, input) ? wanted
                           : input == 0 ? rows_taken(args).value_or(INT64_MAX)
                                        : INT64_MAX;
      needed[node.inputs[input]] = std::max(needed[node.inputs[input]], rows);
    }
  }

  for (size_t index = 0; Node & node : std::exchange(graph.nodes, {})) {
    if (is_cut[index++]) {
      const int64_t all = rows_of(graph.values[node.outputs[0]].shape);
      const int64_t rows = needed[node.outputs[0]];
      for (size_t input = 0; input < node.inputs.size(); ++input) {
        ValueId& id = node.inputs[input];
        if (id == kAbsent || (node.op == "MatMul" && input == 1) ||
            std::min(all, rows_of(graph.values[id].shape)) <= rows) {
          continue;
        }
        graph::Builder builder(graph, 13, node.origins[0]);
        id = builder.emit(
            "Slice", {id, builder.constant({0}), builder.constant({rows}), builder.constant({-2})});
        ops::infer(graph, graph.nodes.back());
      }
      graph.values[node.outputs[0]].shape.end()[-2] = rows;
    }
    graph.nodes.push_back(std::move(node));
  }
}

}  // namespace smalti::passes
