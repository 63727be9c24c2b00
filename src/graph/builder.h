// Writing a graph node by node.
#pragma once

#include "graph/graph.h"

namespace smalti::graph {

using Values = std::vector<ValueId>;

class Builder {
 public:
  /// The nodes are of ONNX's `opset`, and stand for `origin`.
  Builder(Graph& graph, int opset, Origin origin)
      : graph_(graph), opset_(opset), origin_(std::move(origin)) {}

  DType dtype_of(ValueId value) const { return graph_.values[value].dtype; }

  /// A node that is not added, with a new output of each of these types.
  Node make_node(std::string_view op, Values inputs, Attributes attributes,
                 const std::vector<DType>& types);
  /// Adds such a node.
  Values emit(std::string_view op, Values inputs, Attributes attributes,
              const std::vector<DType>& types);
  /// The same, with one output of the first input's type.
  ValueId emit(std::string_view op, Values inputs, Attributes attributes = {});
  /// For an operator whose output is a list of sizes, axes or positions.
  ValueId emit_ints(std::string_view op, Values inputs, Attributes attributes = {});
  /// The node that was added last, if there is one.
  Node* last_node() { return graph_.nodes.empty() ? nullptr : &graph_.nodes.back(); }

  ValueId add_constant(Tensor tensor);
  ValueId constant(const Ints& values);
  ValueId scalar(double value, DType dtype);
  /// Adds op(x, scalar).
  ValueId with_scalar(std::string_view op, ValueId x, double value);
  ValueId cast(ValueId x, DType dtype);
  ValueId shape_of(ValueId x) { return emit_ints("Shape", {x}); }
  /// The size of one axis, as a list of one.
  ValueId length_of(ValueId x, int64_t axis);
  ValueId reshape_to(ValueId x, ValueId shape);

 protected:
  Graph& graph_;

 private:
  int opset_;
  Origin origin_;
};

}  // namespace smalti::graph
