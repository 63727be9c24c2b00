// Follows the axis that holds a batch's rows through a graph whose operators are expanded. On
// that axis, each row has one stretch of equal length. What is not known to keep it so, does not.
#include "passes/independent_rows.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "base/shape.h"
#include "ops/framework/operator.h"

namespace smalti::passes {
namespace {

using RowAxis = std::optional<int64_t>;

bool is_one_of(std::string_view op, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, op) != names.end();
}

bool lists(const ops::Ints& axes, int64_t axis, int64_t rank) {
  return std::ranges::count(axes, axis) + std::ranges::count(axes, axis - rank) > 0;
}

RowAxis unless(bool is_mixed, int64_t axis) { return is_mixed ? RowAxis() : axis; }

RowAxis through_reshape(const Shape& from, const Shape& to, int64_t axis, int64_t rows) {
  const int64_t outer = element_count(std::span(from).first(axis));
  for (size_t at = 0; at < to.size(); ++at) {
    if (element_count(std::span(to).first(at)) == outer && to[at] % rows == 0) return at;
  }
  return {};
}

RowAxis through_reduction(const ops::Args& args, int64_t axis) {
  const ops::Ints axes = args.ints(1, "axes").value_or(ops::Ints{});
  if (axes.empty() || lists(axes, axis, args.rank(0))) return {};
  int64_t dropped = 0;
  for (int64_t before = 0; before < axis; ++before) dropped += lists(axes, before, args.rank(0));
  return args.flag("keepdims", true) ? axis : axis - dropped;
}

RowAxis through_product(const ops::Args& args, size_t input, int64_t axis) {
  if (args.rank(0) < 2 || args.rank(1) < 2) return {};
  const int64_t from_end = args.rank(input) - axis;
  if (from_end <= 2 && (input != 0 || from_end == 1 || args.flag("transA"))) return {};
  return std::ssize(args.output_shape()) - from_end;
}

/// Where the rows lie in a node's outputs, if they lie on `axis` of `input`.
RowAxis row_axis_after(const ops::Args& args, size_t input, int64_t axis, int64_t rows) {
  const std::string& op = args.node().op;
  const int64_t rank = args.rank(input);
  const int64_t added = std::ssize(args.output_shape()) - rank;
  if (ops::operator_of(args.node()).is_elementwise || op == "Expand") return axis + added;
  if (is_one_of(op, {"MatMul", "PlainMatMul", "Gemm"})) return through_product(args, input, axis);
  if (op == "Concat") return unless(args.axis(0) == axis, axis);
  if (op == "Gather" && input == 1) return args.axis(0) + axis;
  if (input != 0) return {};
  if (op == "Gather")
    return unless(args.axis(0) == axis, axis < args.axis(0) ? axis : axis + added);
  if (op.starts_with("Global") ||
      is_one_of(op, {"Conv", "MaxPool", "AveragePool", "BatchNormalization",
                     "mxnet::AdaptiveAveragePool"})) {
    return unless(axis != 0, 0);
  }
  if (is_one_of(op, {"Reshape", "Flatten", "Squeeze", "Unsqueeze"})) {
    return through_reshape(args.shape(0), args.output_shape(), axis, rows);
  }
  if (op.starts_with("Reduce")) return through_reduction(args, axis);
  if (op == "Transpose") {
    const auto* order = args.attributes().find<ops::Ints>("perm");
    return order ? std::ranges::find(*order, axis) - order->begin() : rank - 1 - axis;
  }
  if (op == "LayerNormalization") return unless(axis >= args.axis(-1), axis);
  if (op == "Softmax") {
    return unless(args.opset() < 13 ? axis >= args.axis(1) : axis == args.axis(-1), axis);
  }
  if (op == "Split") return unless(args.axis(0) == axis, axis);
  const bool keeps_length = added == 0 && args.output_shape()[axis] == args.shape(0)[axis];
  if (is_one_of(op, {"Resize", "Upsample"})) return unless(!keeps_length, axis);
  if (op == "Slice") {
    const ops::Ints steps = args.has(4) ? args.ints(4) : ops::Ints{1};
    return unless(!keeps_length || std::ranges::any_of(steps, [](int64_t n) { return n < 0; }),
                  axis);
  }
  if (op != "Pad") return {};
  const ops::Ints pads = args.ints(1, "pads").value_or(ops::Ints{});
  return unless(!keeps_length || std::ranges::any_of(pads, [](int64_t n) { return n < 0; }), axis);
}

/// Whether a constant that a node combines with the rows, on `axis` of its result, treats all
/// alike.
bool is_alike_for_all(const ops::Args& args, size_t input, int64_t axis, int64_t rows) {
  const std::string& op = args.node().op;
  const bool is_product = op.ends_with("MatMul") || op == "Gemm";
  const int64_t from_end = std::ssize(args.output_shape()) - axis;
  const bool is_aligned = ops::operator_of(args.node()).is_elementwise || op == "Concat" ||
                          op == "LayerNormalization" ||
                          (is_product && (input == 2 || from_end > 2));
  const Shape& shape = args.shape(input);
  axis = std::ssize(shape) - from_end;
  if (!is_aligned || axis < 0 || shape[axis] == 1 || element_count(shape) == 0) return true;
  if (args.constant(input) == nullptr) return false;
  const Tensor& values = args.tensor(input);
  const size_t block = values.size_bytes() / element_count(std::span(shape).first(axis));
  const size_t row = block / rows;
  for (size_t at = 0; at < values.size_bytes(); at += block) {
    const auto* first = static_cast<const std::byte*>(values.data()) + at;
    if (std::memcmp(first, first + row, block - row) != 0) return false;
  }
  return true;
}

/// Whether no number that the nodes compute with came from the size of the batch.
bool has_same_constants(const graph::Graph& many, const graph::Graph& one) {
  const auto same = [&](const graph::Node& a, const graph::Node& b) {
    if (a.op != b.op || a.inputs.size() != b.inputs.size()) return false;
    const ops::Args ours(many, a);
    const ops::Args theirs(one, b);
    for (size_t input = 0; input < a.inputs.size(); ++input) {
      if (ours.constant(input) == theirs.constant(input) ||
          ops::operator_of(a).static_inputs.contains(input)) {
        continue;
      }
      if (!ours.constant(input) || !theirs.constant(input)) return false;
      const Tensor& first = ours.tensor(input);
      const Tensor& second = theirs.tensor(input);
      // A constant that is repeated for each row starts as the one for a single row does.
      const size_t bytes = std::min(first.size_bytes(), second.size_bytes());
      if (bytes > 0 && std::memcmp(first.data(), second.data(), bytes) != 0) return false;
    }
    return true;
  };
  return std::ranges::equal(many.nodes, one.nodes, same);
}

bool keeps_rows_apart(const graph::Graph& graph, int64_t rows) {
  std::map<graph::ValueId, int64_t> row_axes;
  for (const graph::ValueId id : graph.inputs) row_axes[id] = 0;
  for (const graph::Node& node : graph.nodes) {
    const ops::Args args(graph, node);
    RowAxis result;
    if (!args.has_output(0)) return false;
    for (size_t input = 0; input < args.count(); ++input) {
      const auto found = row_axes.find(node.inputs[input]);
      if (found == row_axes.end()) continue;
      const RowAxis axis = row_axis_after(args, input, found->second, rows);
      if (!axis || result.value_or(*axis) != axis) return false;
      result = axis;
    }
    if (!result) return false;  // such as random numbers
    for (size_t input = 0; input < args.count(); ++input) {
      if (!args.has(input) || row_axes.contains(node.inputs[input])) continue;
      if (!is_alike_for_all(args, input, *result, rows)) return false;
    }
    for (size_t output = 0; output < args.output_count(); ++output) {
      if (args.has_output(output)) row_axes[node.outputs[output]] = *result;
    }
  }
  return std::ranges::all_of(graph.outputs, [&](graph::ValueId id) {
    return row_axes.contains(id) && row_axes[id] == 0 && graph.values[id].shape[0] == rows;
  });
}

}  // namespace

bool has_independent_rows(const GraphPtr& graph, std::span<const Shape> input_shapes,
                          bool takes_fewer) {
  try {
    const Segment many = specialize(graph, input_shapes);
    if (many.remainder || !keeps_rows_apart(many.planned, input_shapes[0][0])) return false;
    if (!takes_fewer) return true;
    std::vector<Shape> single(input_shapes.begin(), input_shapes.end());
    for (Shape& shape : single) shape[0] = 1;
    return has_same_constants(many.planned, specialize(graph, single).planned);
  } catch (const InvalidInputError&) {
    return false;  // it declares a free batch, but was made for one size
  }
}

}  // namespace smalti::passes
