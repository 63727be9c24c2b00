// A model as plain data. Operators and attributes mean what they mean in ONNX.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/attributes.h"
#include "graph/constant.h"
#include "kernels/activation.h"

namespace smalti::graph {

using ValueId = int;
/// An optional input or output that is left out.
constexpr ValueId kAbsent = -1;

struct Value {
  std::string name;
  DType dtype = DType::kFloat32;
  /// Known for constants, and for all values once the graph is specialised to its inputs' shapes.
  Shape shape;
  ConstantPtr constant;
  /// If so, the type is that of its items, and it has the shape of an empty vector.
  bool is_sequence = false;
  /// Whether `dtype` is a guess, as the true type is one that Smalti lacks or comes from a node
  /// that it does. Such a graph is only checked for what else it needs.
  bool is_guessed = false;
  /// For floats that a plan stores as bytes, what those stand for.
  kernels::Grid grid;
};

/// A node of the user's model.
struct Origin {
  std::string op;
  std::string name;
};

struct Node {
  std::string op;
  int opset = 0;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  Attributes attributes;
  /// What the node stands for: one origin, or more after fusion.
  std::vector<Origin> origins;
  /// Applied to the output, by operators that can.
  kernels::Activation activation;
  /// For a product with a residual, as in kernels::Epilogue.
  kernels::Grid sums;
  /// For a product that runs in integers.
  std::optional<kernels::Quantization> quantization;
  /// For a node that runs several others as one step. Only the passes of a plan make these.
  std::vector<Node> stages;

  ValueId input(size_t index) const { return index < inputs.size() ? inputs[index] : kAbsent; }
  void set_input(size_t index, ValueId value);
};

/// Such as: Conv "stem.0".
std::string describe(const Origin& origin);

struct Graph {
  std::vector<Value> values;
  /// Each comes after the nodes that it reads from.
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;

  ValueId add_value(Value value);
  ValueId add_constant(ConstantPtr constant);
  void set_constant(ValueId id, ConstantPtr constant);
};

/// A graph of `nodes` alone, with only those values of `graph` that it uses.
Graph extract(const Graph& graph, std::vector<Node> nodes, std::vector<ValueId> inputs,
              std::vector<ValueId> outputs);

/// Adds the values of `inner` to `graph`, and returns its nodes, which then read `inputs` and end
/// in an Identity for each of the `outputs`.
std::vector<Node> splice(Graph& graph, const Graph& inner, std::span<const ValueId> inputs,
                         std::span<const ValueId> outputs);

Node identity(const Graph& graph, ValueId from, ValueId to);

/// Puts the nodes in an order in which they can run. Throws if they form a cycle.
void sort_nodes(Graph& graph);

}  // namespace smalti::graph
