// Where only some rows of a value are read, as the class token is after a transformer's last layer,
// the nodes that work row by row compute only those, back to the queries of that layer's attention.
// In float32, no bit changes unless Strassen's algorithm would have paired those rows with others.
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

constexpr int64_t kNoAxis = -1;

/// The part of a value that is read: its first `count` entries along `axis`.
struct FirstRows {
  int64_t axis = kNoAxis;
  int64_t count = 0;

  void include(FirstRows other) {
    count = count == 0 || axis == other.axis ? std::max(count, other.count) : INT64_MAX;
    axis = other.axis;
  }
};
constexpr FirstRows kAllRows = {kNoAxis, INT64_MAX};

/// What a Gather or Slice reads of its input, whose rows lie along the last axis but one.
FirstRows rows_taken(const ops::Args& args) {
  const int64_t axis = args.rank(0) - 2;
  const auto is_rows = [&](int64_t given) { return axis > 0 && (given == axis || given == -2); };
  if (args.node().op == "Gather" && args.constant(1) && element_count(args.shape(1)) == 1 &&
      is_rows(args.integer("axis", 0)) && args.ints(1)[0] >= 0) {
    return {axis, args.ints(1)[0] + 1};
  }
  if (args.node().op != "Slice" || !args.has(3) || (args.has(4) && args.ints(4) != ops::Ints{1}))
    return kAllRows;
  if (args.ints(3).size() != 1 || !is_rows(args.ints(3)[0])) return kAllRows;
  return args.ints(1)[0] >= 0 && args.ints(2)[0] > 0 ? FirstRows{axis, args.ints(2)[0]} : kAllRows;
}

/// The axis of an input from which each row along `axis` of the result comes by itself.
int64_t axis_in(const ops::Args& args, size_t input, int64_t axis) {
  const std::string& op = args.node().op;
  const std::span<const int64_t> from = args.shape(input), to = args.output_shape();
  const auto rank = std::ssize(to);
  int64_t found = axis + args.rank(input) - rank;
  if (op == "Transpose") {
    const ops::Ints* order = args.attributes().find<ops::Ints>("perm");
    found = order != nullptr ? (*order)[axis] : kNoAxis;
  } else if (op == "Reshape") {
    if (input > 0) return kNoAxis;
    for (found = args.rank(input) - 1; found >= 0; --found) {
      if (from[found] == to[axis] &&
          element_count(from.first(found)) == element_count(to.first(axis)))
        break;
    }
  } else if (op == "MatMul") {
    if (axis != rank - 2 || args.rank(1) < 2 || (input != 0 && input != ops::kResidual))
      return kNoAxis;
  } else if (op == "LayerNormalization" || op == "Softmax") {
    if (args.axis(op == "Softmax" && args.opset() < 13 ? 1 : -1) <= axis) return kNoAxis;
  } else if (!ops::operator_of(args.node()).is_elementwise) {
    return kNoAxis;
  }
  return found >= 0 && from[found] == to[axis] ? found : kNoAxis;
}

/// Whether every input that has such rows passes them on. Only a broadcast may be without them.
bool works_by_row(const ops::Args& args, int64_t axis) {
  const Node& node = args.node();
  if (node.outputs.size() != 1 || !args.has(0)) return false;
  if (!ops::operator_of(node).is_elementwise && axis_in(args, 0, axis) == kNoAxis) return false;
  if (node.op == "Reshape" || node.op == "Transpose") return true;
  for (size_t input = 0; input < args.count(); ++input) {
    if (!args.has(input) || (node.op == "MatMul" && input == 1)) continue;
    const int64_t own = axis + args.rank(input) - std::ssize(args.output_shape());
    if (own >= 0 && args.shape(input)[own] > 1 && axis_in(args, input, axis) == kNoAxis)
      return false;
  }
  return true;
}

/// For each node that is cut, what it reads of each input, and then what it writes.
std::vector<std::vector<FirstRows>> find_cuts(const graph::Graph& graph) {
  std::vector<FirstRows> needed(graph.values.size());
  for (const ValueId id : graph.outputs) needed[id] = kAllRows;
  std::vector<std::vector<FirstRows>> cuts(graph.nodes.size());
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    const ops::Args args(graph, node);
    const auto [axis, count] = args.has_output(0) ? needed[node.outputs[0]] : kAllRows;
    // The first axis is the batch's.
    const bool is_cut = axis > 0 && count < args.output_shape()[axis] && works_by_row(args, axis);
    for (size_t input = 0; input < args.count(); ++input) {
      const int64_t own = is_cut && args.has(input) ? axis_in(args, input, axis) : kNoAxis;
      const FirstRows read = own != kNoAxis              ? FirstRows{own, count}
                             : input == 0 && args.has(0) ? rows_taken(args)
                                                         : kAllRows;
      if (is_cut) cuts[index].push_back(read);
      if (args.has(input)) needed[node.inputs[input]].include(read);
    }
    if (is_cut) cuts[index].push_back({axis, count});
  }
  return cuts;
}

}  // namespace

void drop_unused_rows(graph::Graph& graph) {
  const std::vector<std::vector<FirstRows>> cuts = find_cuts(graph);
  for (size_t index = 0; Node & node : std::exchange(graph.nodes, {})) {
    if (const std::vector<FirstRows>& cut = cuts[index++]; !cut.empty()) {
      graph::Builder builder(graph, 13, node.origins[0]);
      for (size_t input = 0; input < node.inputs.size(); ++input) {
        const auto [axis, count] = cut[input];
        ValueId& id = node.inputs[input];
        if (axis == kNoAxis || graph.values[id].shape[axis] == count) continue;
        id = builder.emit("Slice", {id, builder.constant({0}), builder.constant({count}),
                                    builder.constant({axis})});
        ops::infer(graph, graph.nodes.back());
      }
      graph.values[node.outputs[0]].shape[cut.back().axis] = cut.back().count;
      if (node.op == "Reshape" && node.inputs.size() > 1)
        node.inputs[1] = builder.constant(Shape(graph.values[node.outputs[0]].shape));
    }
    graph.nodes.push_back(std::move(node));
  }
}

}  // namespace smalti::passes
