// Between products of low precision, a value is stored as levels if it lies on a grid, and else as
// bfloat16 if the user has allowed that. It then takes a quarter or half of the cache and
// bandwidth.
//
// A node that only moves or picks numbers stores them as it finds them, so the values that such
// nodes join are decided as one set.
#include <algorithm>
#include <numeric>
#include <utility>

#include "kernels/low_precision/tiles.h"
#include "ops/framework/operator.h"
#include "ops/nn/convolutions.h"
#include "ops/tensor/slicing.h"
#include "passes/editor.h"
#include "passes/passes.h"

namespace smalti::passes {
namespace {

using graph::Node;
using graph::ValueId;

/// What all who write and read a set of values allow.
struct Choice {
  bool wants_narrow = false;
  bool may_be_levels = true;
  bool may_be_bfloat16 = true;
  /// Whether only products read them, each of which rounds them to the grid.
  bool readers_round = true;
  bool has_one_grid = true;
  kernels::Grid grid;

  void needs(kernels::Grid wanted) {
    has_one_grid &= wanted && (!grid || grid == wanted);
    grid = wanted;
  }
  void needs_float32() { may_be_levels = may_be_bfloat16 = false; }
  DType dtype() const {
    if (wants_narrow && has_one_grid && may_be_levels) return DType::kUint8;
    return wants_narrow && may_be_bfloat16 ? DType::kUint16 : DType::kFloat32;
  }
  bool is_narrow() const { return dtype() != DType::kFloat32; }
};

/// Or fills in zeros, which every grid has.
bool only_moves(const ops::Args& args) {
  const Node& node = args.node();
  if (node.op == "Pad" && args.dtype(0) == DType::kFloat32)
    return ops::read_padding(args).value.values<float>()[0] == 0;
  return node.op == "Concat" || only_selects(node);
}

bool is_arithmetic(const ops::Args& args) {
  const Node& node = args.node();
  return node.op == "Activation" || (ops::operator_of(node).takes_activation && !is_product(node) &&
                                     args.dtype(0) == DType::kFloat32);
}

/// A file's own rounding is kept as it is.
bool is_users_choice(const kernels::Quantization& quantization) {
  return (quantization.is_bfloat16() || quantization.rounds_weights) && !quantization.input &&
         kernels::fastest_tile(kernels::WeightKind::kBfloat16) != nullptr;
}

class Choices {
 public:
  explicit Choices(const graph::Graph& graph)
      : parents_(graph.values.size()), choices_(graph.values.size()) {
    std::iota(parents_.begin(), parents_.end(), 0);
    for (const Node& node : graph.nodes) {
      if (!only_moves({graph, node})) continue;
      for (const ValueId id : node.op == "Concat" ? node.inputs : node.outputs) {
        if (id != graph::kAbsent)
          parents_[root_of(id)] = root_of(node.op == "Concat" ? node.outputs[0] : node.inputs[0]);
      }
    }
    for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
      if (graph.values[id].constant) of(id).needs_float32();
    }
    for (const ValueId id : graph.inputs) of(id).needs_float32();
    read_as_floats(graph.outputs);
    for (const Node& node : graph.nodes) {
      if (node.quantization && is_product(node)) {
        add_product(node);
      } else if (node.quantization && node.quantization->is_bfloat16()) {
        add_attention(node);
      } else if (node.op == "LayerNormalization") {
        read_as_floats(node.inputs);
        write_any_floats(node.outputs[0]);
      } else if (is_arithmetic({graph, node})) {
        add_arithmetic({graph, node});
      } else if (node.op == "ReduceMean" || node.op == "ReduceVariance" ||
                 node.op == "GlobalAveragePool") {
        read_as_floats(node.inputs, /*or_levels=*/true);
        of(node.outputs[0]).needs_float32();
      } else if (!only_moves({graph, node})) {
        add_other(node);
      }
    }
  }

  Choice& of(ValueId id) { return choices_[root_of(id)]; }

 private:
  ValueId root_of(ValueId id) {
    while (parents_[id] != id) id = parents_[id] = parents_[parents_[id]];
    return id;
  }

  void read_as_floats(const std::vector<ValueId>& ids, bool or_levels = false) {
    for (const ValueId id : ids) {
      if (id == graph::kAbsent) continue;
      of(id).may_be_levels &= or_levels;
      of(id).may_be_bfloat16 = of(id).readers_round = false;
    }
  }

  void write_any_floats(ValueId id) { of(id).may_be_levels = false; }

  void add_attention(const Node& node) {
    const std::vector<Node>& stages = node.stages;
    for (const ValueId id : {stages[0].inputs[0], stages[0].inputs[1], stages.back().inputs[1]}) {
      of(id).needs({});
      of(id).wants_narrow = true;
    }
    for (size_t stage = 1; stage + 1 < stages.size(); ++stage)
      read_as_floats({stages[stage].input(1)});
    write_any_floats(node.outputs[0]);
  }

  void add_arithmetic(const ops::Args& args) {
    const Node& node = args.node();
    for (size_t input = 0; input < args.count(); ++input) {
      const bool is_whole = args.shape(input) == args.output_shape();
      read_as_floats({node.inputs[input]}, is_whole && input < (node.op == "MulAdd" ? 1 : 2));
    }
    const kernels::Activation& activation = node.activation;
    Choice& result = of(node.outputs[0]);
    result.wants_narrow = true;
    result.needs(activation.after);
    result.may_be_levels &= node.op == "Activation" || activation.first_grid();
    result.may_be_bfloat16 = false;
  }

  void add_other(const Node& node) {
    read_as_floats(node.inputs);
    for (const ValueId id : node.outputs) {
      if (id != graph::kAbsent) of(id).needs_float32();
    }
  }

  void add_product(const Node& node) {
    const bool allows_bfloat16 = is_users_choice(*node.quantization);
    read_as_floats({node.input(ops::kBias)});
    Choice& input = of(node.inputs[0]);
    input.wants_narrow = true;
    input.needs(node.quantization->input);
    input.may_be_bfloat16 &= allows_bfloat16;
    Choice& result = of(node.outputs[0]);
    result.wants_narrow = true;
    result.needs(node.activation.after);
    result.may_be_bfloat16 &= allows_bfloat16 && !node.activation.after;
    const ValueId residual = node.input(ops::kResidual);
    if (residual != graph::kAbsent) of(residual).readers_round = false;
    if (node.op != "Gemm") return;
    // Its factors and addend may take steps of their own.
    input.needs_float32();
    result.needs_float32();
    read_as_floats({residual});
  }

  std::vector<ValueId> parents_;
  std::vector<Choice> choices_;
};

bool is_depthwise(const graph::Graph& graph, const Node& node) {
  return node.op == "Conv" && ops::ConvShape({graph, node}).is_depthwise;
}

/// Whether a node may stop at its first rounding, and leave its function to another.
bool may_stop_early(const Node& node) {
  return node.activation.before && node.input(ops::kFactors) == graph::kAbsent;
}

/// In integers, a depthwise layer gives levels or nothing.
bool can_give_levels(const Node& node) {
  return (may_stop_early(node) || node.activation.after) &&
         node.input(ops::kResidual) == graph::kAbsent;
}

bool should_split(const graph::Graph& graph, const Node& node, bool gives_levels) {
  if (node.quantization && is_depthwise(graph, node)) return !gives_levels || may_stop_early(node);
  if (!gives_levels || !may_stop_early(node)) return false;
  // A table is far faster than a function. Arithmetic could not even round twice.
  return node.activation.function > kernels::Function::kClip ||
         !(is_product(node) || node.op == "Activation");
}

void split_activations(graph::Graph& graph) {
  Choices choices(graph);
  std::vector<Node> nodes;
  for (const Node& node : graph.nodes) {
    Node& first = nodes.emplace_back(node);
    const kernels::Activation& both = node.activation;
    if (!(both.before || both.after) ||
        !should_split(graph, node, choices.of(node.outputs[0]).dtype() == DType::kUint8))
      continue;
    first.outputs = {graph.add_value({.shape = graph.values[node.outputs[0]].shape})};
    Node second = {.op = "Activation",
                   .inputs = first.outputs,
                   .outputs = node.outputs,
                   .origins = {node.origins.back()}};
    if (may_stop_early(node)) {
      first.activation = {.after = both.before};
      second.activation = both.rest();
    }
    nodes.push_back(std::move(second));
  }
  graph.nodes = std::move(nodes);
}

/// What stays in float32 for products that round it need not be rounded twice.
void round_once(Node& node, Choices& choices) {
  const Choice& result = choices.of(node.outputs[0]);
  kernels::Activation& activation = node.activation;
  if (result.is_narrow() || !result.readers_round || !result.has_one_grid ||
      result.grid != activation.after)
    return;
  activation.after = {};
  if (activation.function == kernels::Function::kIdentity)
    std::swap(activation.before, activation.after);
  if (node.op == "Activation" && activation.is_identity() &&
      !choices.of(node.inputs[0]).is_narrow())
    node.op = "Identity";
}

}  // namespace

void narrow_storage(graph::Graph& graph) {
  if (std::ranges::none_of(graph.nodes,
                           [](const Node& node) { return node.quantization.has_value(); }))
    return;
  for (Node& node : graph.nodes) {
    if (node.quantization && is_depthwise(graph, node) && !can_give_levels(node))
      node.quantization.reset();
  }
  split_activations(graph);
  Choices choices(graph);
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    const Choice& choice = choices.of(id);
    if (choice.is_narrow()) graph.values[id].dtype = choice.dtype();
    if (choice.dtype() == DType::kUint8) graph.values[id].grid = choice.grid;
  }
  for (Node& node : graph.nodes) {
    if (node.quantization && is_product(node) && node.input(ops::kResidual) != graph::kAbsent)
      node.quantization->residual = choices.of(node.input(ops::kResidual)).grid;
    if (node.op == "Pad" && choices.of(node.outputs[0]).is_narrow())
      node.set_input(2, graph::kAbsent);
    if (node.activation.after) round_once(node, choices);
  }
}

}  // namespace smalti::passes
