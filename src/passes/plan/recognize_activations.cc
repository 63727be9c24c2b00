// Exporters spell SiLU, HardSwish, Mish and GELU as x times a gate computed from x. Each becomes
// one activation, which can then be fused. A quantised file's roundings within one are dropped.
#include <algorithm>
#include <array>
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
    Node* node = producer(value, op);
    return node != nullptr ? keep(value, node, 0) : kAbsent;
  }

  /// For x op constant, gives x.
  ValueId with_constant(ValueId value, std::string_view op, double constant) {
    Node* node = producer(value, op);
    if (node == nullptr) return kAbsent;
    if (is_near(node->inputs[1], constant)) return keep(value, node, 0);
    return op != "Div" && is_near(node->inputs[0], constant) ? keep(value, node, 1) : kAbsent;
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
    Node* node = producer(value, "Mul");
    if (node == nullptr) return false;
    for (const int side : {0, 1}) {
      Path attempt = *this;
      x = attempt.keep(value, node, side);
      if (attempt.gelu_gate(node->inputs[1 - side]) != x) continue;
      nodes_ = attempt.nodes_;
      return true;
    }
    return false;
  }

 private:
  Node* rounding_of(ValueId value) const {
    Node* node = editor_.private_producer(value, "Activation");
    return node != nullptr && node->activation.only_rounds() ? node : nullptr;
  }

  Node* producer(ValueId value, std::string_view op) const {
    const Node* rounding = rounding_of(value);
    return editor_.private_producer(rounding != nullptr ? rounding->inputs[0] : value, op);
  }

  ValueId keep(ValueId value, Node* node, int input) {
    if (Node* rounding = rounding_of(value)) nodes_.push_back(rounding);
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

/// A quantiser lets a grid that ends early stand for a Clip. So this follows every level of x
/// through the path.
bool rounding_clips(const graph::Graph& graph, const Editor& editor, const Path& path, ValueId x) {
  if (std::ranges::count(path.nodes(), "Activation", &Node::op) == 0) return false;
  const Node* source = editor.any_producer(x);
  while (source != nullptr && only_selects(*source))
    source = editor.any_producer(source->inputs[0]);
  const kernels::Grid grid = source != nullptr ? source->activation.after : kernels::Grid();
  if (!grid) return true;
  // The two outermost may lie beyond all that the quantiser saw.
  using Levels = std::array<float, 254>;
  bool clips = false;
  const auto follow = [&](const auto& self, ValueId id) -> Levels {
    Levels y;
    const kernels::Rows<float> row = {y.data()};
    const std::optional<float> constant = editor.scalar(id);
    for (size_t i = 0; i < y.size(); ++i)
      y[i] = constant.value_or(grid.low() + grid.step * (i + 1));
    if (id == x || constant) return y;
    const Node& node = *editor.any_producer(id);
    y = self(self, node.inputs[0]);
    if (node.op == "Activation") {
      const kernels::Grid own = node.activation.after;
      const auto [low, high] = std::ranges::minmax(y);
      clips |= low < own.low() - 2 * own.step || high > own.high() + 2 * own.step;
    } else if (const auto as_activation = ops::operator_of(node).as_activation) {
      kernels::activate(as_activation({graph, node}), row, row, 1, std::ssize(y));
    } else {
      const Levels other = self(self, node.inputs[1]);
      for (size_t i = 0; i < y.size(); ++i)
        y[i] = node.op == "Add"   ? y[i] + other[i]
               : node.op == "Mul" ? y[i] * other[i]
                                  : y[i] / other[i];
    }
    return y;
  };
  for (const Node* node : path.nodes()) follow(follow, node->outputs[0]);
  return clips;
}

void recognize(const graph::Graph& graph, const Editor& editor, Node& product) {
  for (const Spelling& spelling : kSpellings) {
    for (const int side : {0, 1}) {
      Path path(editor);
      const ValueId x = spelling.match(path, product.inputs[side], product.inputs[1 - side]);
      if (x == kAbsent || graph.values[x].shape != graph.values[product.outputs[0]].shape) continue;
      if (rounding_clips(graph, editor, path, x)) continue;
      if (spelling.function == Function::kHardSwish) {
        const Node& gate = *path.nodes().back();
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
