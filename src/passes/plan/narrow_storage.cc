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
};

bool only_moves(const Node& node) { return node.op == "Concat" || only_selects(node); }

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
      if (!only_moves(node)) continue;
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
      } else if (node.quantization) {
        add_attention(node);
      } else if (node.op == "LayerNormalization") {
        read_as_floats(node.inputs);
        write_any_floats(node.outputs[0]);
      } else if (!only_moves(node)) {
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

  void read_as_floats(const std::vector<ValueId>& ids) {
    for (const ValueId id : ids) {
      if (id == graph::kAbsent) continue;
      of(id).needs_float32();
      of(id).readers_round = false;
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

/// A depthwise convolution runs in integers only from levels to levels, and with at most a clip.
/// Each that cannot changes what its neighbours may store.
Choices choices_for(graph::Graph& graph) {
  for (;;) {
    Choices choices(graph);
    bool is_settled = true;
    for (Node& node : graph.nodes) {
      if (node.op != "Conv" || !node.quantization || !ops::ConvShape({graph, node}).is_depthwise)
        continue;
      if (choices.of(node.inputs[0]).dtype() == DType::kUint8 &&
          choices.of(node.outputs[0]).dtype() == DType::kUint8 &&
          (node.activation.only_rounds() || node.activation.is_clip()) &&
          node.input(ops::kResidual) == graph::kAbsent) {
        continue;
      }
      node.quantization.reset();
      is_settled = false;
    }
    if (is_settled) return choices;
  }
}

}  // namespace

void narrow_storage(graph::Graph& graph) {
  if (std::ranges::none_of(graph.nodes,
                           [](const Node& node) { return node.quantization.has_value(); }))
    return;
  Choices choices = choices_for(graph);
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (choices.of(id).dtype() != DType::kFloat32) graph.values[id].dtype = choices.of(id).dtype();
  }
  for (Node& node : graph.nodes) {
    if (node.quantization && is_product(node) && node.input(ops::kResidual) != graph::kAbsent)
      node.quantization->residual = choices.of(node.input(ops::kResidual)).grid;
    if (!node.activation.after) continue;
    // What stays in float32 need not be rounded twice.
    const Choice& result = choices.of(node.outputs[0]);
    if (result.dtype() != DType::kFloat32 || !result.readers_round || !result.has_one_grid ||
        result.grid != node.activation.after)
      continue;
    kernels::Activation& activation = node.activation;
    activation.after = {};
    if (activation.function == kernels::Function::kIdentity)
      std::swap(activation.before, activation.after);
    if (node.op == "Activation" && node.activation.is_identity()) node.op = "Identity";
  }
}

}  // namespace smalti::passes
