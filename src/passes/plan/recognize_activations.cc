// Exporters spell SiLU, HardSwish, Mish and GELU as x times a gate computed from x. Each becomes
// one activation, which can then be fused.
#include <cmath>
#include <numbers>

#include "ops/framework/operator.h"
#include "passes/editor.h"
#include "passes/passes.h"

namespace smalti::passes {
namespace {

using graph::kAbsent;
using graph::Node;
using graph::ValueId;
using kernels::Function;

/// Walks back through nodes that have no other use, and remembers them.
class Path {
 public:
  explicit Path(const Editor& editor) : editor_(editor) {}

  const std::vector<Node*>& nodes() const { return nodes_; }

  /// For op(x), gives x.
  ValueId unary(ValueId value, std::string_view op) {
    Node* node = editor_.private_producer(value, op);
    return node != nullptr ? keep(node, 0) : kAbsent;
  }

  /// For x op constant, gives x.
  ValueId with_constant(ValueId value, std::string_view op, double constant) {
    Node* node = editor_.private_producer(value, op);
    if (node == nullptr) return kAbsent;
    if (is_near(node->inputs[1], constant)) return keep(node, 0);
    return op != "Div" && is_near(node->inputs[0], constant) ? keep(node, 1) : kAbsent;
  }

  bool is_near(ValueId value, double constant) const {
    const std::optional<float> number = editor_.scalar(value);
    return number && std::abs(*number / constant - 1) < 1e-6;
  }

  /// For 1 + erf(x / sqrt(2)), gives x.
  ValueId gelu_gate(ValueId value) {
    const ValueId scaled = unary(with_constant(value, "Add", 1), "Erf");
    const ValueId divided = with_constant(scaled, "Div", std::numbers::sqrt2);
    return divided != kAbsent ? divided : with_constant(scaled, "Mul", 1 / std::numbers::sqrt2);
  }

  /// Whether the value is x times its GELU gate, in either order.
  bool is_gelu_times_two(ValueId value, ValueId& x) {
    Node* node = editor_.private_producer(value, "Mul");
    if (node == nullptr) return false;
    for (const int side : {0, 1}) {
      Path attempt = *this;
      x = attempt.keep(node, side);
      if (attempt.gelu_gate(node->inputs[1 - side]) != x) continue;
      nodes_ = attempt.nodes_;
      return true;
    }
    return false;
  }

 private:
  ValueId keep(Node* node, int input) {
    nodes_.push_back(node);
    return node->inputs[input];
  }

  const Editor& editor_;
  std::vector<Node*> nodes_;
};

/// One way to read the product a * b. It gives the argument if it matches.
struct Spelling {
  Function function;
  ValueId (*match)(Path& path, ValueId a, ValueId b);
};

ValueId if_same(ValueId x, ValueId y) { return x == y ? x : kAbsent; }

constexpr Spelling kSpellings[] = {
    {Function::kSilu,
     [](Path& p, ValueId a, ValueId b) { return if_same(a, p.unary(b, "Sigmoid")); }},
    {Function::kHardSwish,
     [](Path& p, ValueId a, ValueId b) { return if_same(a, p.unary(b, "HardSigmoid")); }},
    {Function::kMish,
     [](Path& p, ValueId a, ValueId b) {
       return if_same(a, p.unary(p.unary(b, "Tanh"), "Softplus"));
     }},
    {Function::kGelu,
     [](Path& p, ValueId a, ValueId b) {
       const ValueId x = p.with_constant(a, "Mul", 0.5);
       return if_same(x, p.gelu_gate(b));
     }},
    {Function::kGelu,
     [](Path& p, ValueId a, ValueId b) {
       return if_same(a, p.gelu_gate(p.with_constant(b, "Mul", 0.5)));
     }},
    {Function::kGelu,
     [](Path& p, ValueId a, ValueId b) {
       ValueId x = kAbsent;
       return p.is_near(a, 0.5) && p.is_gelu_times_two(b, x) ? x : kAbsent;
     }},
};

void recognize(const graph::Graph& graph, const Editor& editor, Node& product) {
  for (const Spelling& spelling : kSpellings) {
    for (const int side : {0, 1}) {
      Path path(editor);
      const ValueId x = spelling.match(path, product.inputs[side], product.inputs[1 - side]);
      if (x == kAbsent || graph.values[x].shape != graph.values[product.outputs[0]].shape) continue;
      if (spelling.function == Function::kHardSwish) {
        const Node& gate = *path.nodes()[0];
        product.activation = ops::operator_of(gate).as_activation({graph, gate});
      }
      product.activation.function = spelling.function;
      product.op = "Activation";
      product.inputs = {x};
      for (Node* part : path.nodes()) Editor::absorb(product, *part);
      return;
    }
  }
}

}  // namespace

void recognize_activations(graph::Graph& graph) {
  const Editor editor(graph);
  for (Node& node : graph.nodes) {
    if (node.op == "Mul" && graph.values[node.outputs[0]].dtype == DType::kFloat32) {
      recognize(graph, editor, node);
    }
  }
}

}  // namespace smalti::passes
