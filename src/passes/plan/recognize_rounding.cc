// To quantise and then dequantise is to round. Every value of bytes that comes from a Quantize gets
// a twin in floats, which its readers take instead. narrow_storage later brings bytes back where
// they pay.
#include <unordered_map>
#include <utility>

#include "graph/builder.h"
#include "ops/nn/quantization.h"
#include "ops/tensor/slicing.h"
#include "passes/editor.h"
#include "passes/passes.h"

namespace smalti::passes {
namespace {

using graph::Node;
using graph::ValueId;

/// The parts of a Concat are rounded as they are made, which saves a pass over the whole.
void round_before_joining(graph::Graph& graph) {
  const Editor editor(graph);
  std::vector<Node> nodes;
  for (Node& node : graph.nodes) {
    Node* concat =
        node.op == "Activation" ? editor.private_producer(node.inputs[0], "Concat") : nullptr;
    if (concat == nullptr) continue;
    concat->activation = node.activation;
    Editor::hand_over(node, *concat);
  }
  for (Node& node : graph.nodes) {
    const kernels::Activation rounding =
        node.op == "Concat" ? std::exchange(node.activation, {}) : kernels::Activation();
    for (size_t i = 0; rounding.after && i < node.inputs.size(); ++i) {
      const ValueId part = std::exchange(
          node.inputs[i], graph.add_value({.shape = graph.values[node.inputs[i]].shape}));
      nodes.push_back({.op = "Activation",
                       .inputs = {part},
                       .outputs = {node.inputs[i]},
                       .origins = {node.origins.back()},
                       .activation = rounding});
    }
    nodes.push_back(std::move(node));
  }
  graph.nodes = std::move(nodes);
}

/// Every grid has that number.
bool pads_with_zero(const ops::Args& pad) { return !pad.has(2) && pad.real("value", 0) == 0; }

/// The number that a Pad of bytes fills in.
ValueId real_padding(graph::Graph& graph, const Node& pad, kernels::Grid grid) {
  const Tensor byte = ops::read_padding({graph, pad}).value;
  const int level =
      byte.dtype() == DType::kInt8 ? byte.values<int8_t>()[0] + 128 : byte.values<uint8_t>()[0];
  return graph::Builder(graph, pad.opset, {})
      .scalar((level - grid.zero) * grid.step, DType::kFloat32);
}

}  // namespace

void recognize_rounding(graph::Graph& graph) {
  if (std::ranges::count(graph.nodes, "Quantize", &Node::op) == 0) return;
  std::unordered_map<ValueId, kernels::Grid> grids;
  // For bytes their twin, and for floats an earlier value that is the same.
  std::unordered_map<ValueId, ValueId> twins;
  const auto add_twin = [&](ValueId bytes, kernels::Grid grid) {
    const ValueId twin = graph.add_value({.shape = graph.values[bytes].shape});
    grids[twin] = grid;
    return twins[bytes] = twin;
  };
  const auto redirect = [&](std::vector<ValueId>& ids) {
    for (ValueId& id : ids) {
      if (twins.contains(id) && graph.values[id].dtype == DType::kFloat32) id = twins[id];
    }
  };
  const auto add_rounding = [&](const Node& node, ValueId real, kernels::Grid grid) {
    graph.nodes.push_back({.op = "Activation",
                           .inputs = {real},
                           .outputs = {add_twin(node.outputs[0], grid)},
                           .origins = node.origins,
                           .activation = {.after = grid}});
  };
  for (Node& node : std::exchange(graph.nodes, {})) {
    redirect(node.inputs);
    const ValueId x = node.input(0);
    const kernels::Grid grid =
        node.op.ends_with("uantize") ? ops::grid_of({graph, node}) : kernels::Grid();
    if (node.op == "Quantize" && std::ranges::count(graph.outputs, node.outputs[0]) > 0) {
      // Bytes that are made anyway are read, so that a tie cannot go two ways.
    } else if (node.op == "Quantize" && grids[x] == grid) {
      twins[node.outputs[0]] = x;
    } else if (node.op == "Quantize") {
      add_rounding(node, x, grid);
    } else if (node.op == "Dequantize" && twins.contains(x) && grids[twins[x]] == grid) {
      twins[node.outputs[0]] = twins[x];
    } else if ((only_selects(node) || node.op == "Pad") && twins.contains(x)) {
      Node& twin = graph.nodes.emplace_back(node);
      twin.inputs[0] = twins[x];
      if (node.op == "Pad") twin.set_input(2, real_padding(graph, node, grids[twins[x]]));
      for (ValueId& id : twin.outputs) {
        if (id != graph::kAbsent) id = add_twin(id, grids[twins[x]]);
      }
    } else if (node.op == "Resize" && twins.contains(x)) {
      const ValueId real = graph.add_value({.shape = graph.values[node.outputs[0]].shape});
      Node& twin = graph.nodes.emplace_back(node);
      twin.inputs[0] = twins[x];
      twin.outputs = {real};
      add_rounding(node, real, grids[twins[x]]);
    } else if (only_selects(node) || (node.op == "Pad" && pads_with_zero({graph, node})) ||
               (node.op == "Concat" && std::ranges::all_of(node.inputs, [&](ValueId part) {
                  return grids[part] == grids[x];
                }))) {
      for (const ValueId id : node.outputs) grids[id] = grids[x];
    }
    graph.nodes.push_back(std::move(node));
  }
  for (Node& node : graph.nodes) {
    if (is_product(node) && grids[node.inputs[0]])
      node.quantization = {.input = grids[node.inputs[0]]};
  }
  redirect(graph.outputs);
  remove_dead_nodes(graph);
  round_before_joining(graph);
}

}  // namespace smalti::passes
