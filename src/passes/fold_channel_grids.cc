// NNCF gives each channel of a depthwise layer's input a grid of its own. Their steps move into the
// layers on both sides, which leaves one grid of whole numbers. Any other such rounding becomes one
// FakeQuantize.
#include <algorithm>
#include <utility>

#include "base/shape.h"
#include "ops/framework/operator.h"
#include "passes/channels.h"
#include "passes/editor.h"
#include "passes/passes.h"

namespace smalti::passes {
namespace {

using graph::Node;

struct Grids {
  int64_t axis;
  Channels steps;
  /// As levels, from 0 to 255.
  Channels zeros;

  bool operator==(const Grids&) const = default;
};

std::optional<Grids> channel_grids(const ops::Args& args, DType bytes) {
  if (!ops::kBytes.contains(bytes) || !args.constant(1) || args.rank(1) != 1 ||
      args.shape(1)[0] < 2 || args.integer("block_size", 0) != 0)
    return std::nullopt;
  auto zeros = vector_input(args, 2, args.shape(1)[0]);
  if (!zeros) return std::nullopt;
  for (double& zero : *zeros) zero += bytes == DType::kInt8 ? 128 : 0;
  return Grids{args.integer("axis", 1), args.reals(1), *zeros};
}

/// A QuantizeLinear and the DequantizeLinear that undoes it.
struct Rounding {
  Node& quantize;
  Node& dequantize;
  Grids grids;
};

std::optional<Rounding> rounding_at(const graph::Graph& graph, const Editor& editor, Node* last) {
  if (last == nullptr || last->op != "DequantizeLinear") return std::nullopt;
  Node* first = editor.private_producer(last->inputs[0], "QuantizeLinear");
  if (first == nullptr || graph.values[first->inputs[0]].dtype != DType::kFloat32)
    return std::nullopt;
  const DType bytes = graph.values[last->inputs[0]].dtype;
  const auto grids = channel_grids({graph, *first}, bytes);
  if (!grids || grids != channel_grids({graph, *last}, bytes)) return std::nullopt;
  return Rounding{*first, *last, *grids};
}

void fake_quantize(graph::Graph& graph, Node& node, graph::ValueId x, const Grids& grids) {
  node.op = "FakeQuantize";
  node.inputs = {x, add_vector(graph, grids.steps), add_vector(graph, grids.zeros)};
}

/// Also a Clip from 0 whose upper bound lies beyond every grid, as ReLU6's does.
bool acts_as_relu(const ops::Args& args, const Grids& grids) {
  if (args.node().op != "Clip") return args.node().op == "Relu";
  for (size_t bound = 1; bound < args.count(); ++bound) {
    if (args.has(bound) && (!args.constant(bound) || element_count(args.shape(bound)) != 1))
      return false;
  }
  const kernels::Activation clip = ops::operator_of(args.node()).as_activation(args);
  return clip.alpha == 0 && clip.beta / std::ranges::max(grids.steps) > 254.5 - grids.zeros[0];
}

/// Leaves a Mul where fold_channel_scaling will find it.
void fold_steps(graph::Graph& graph, const Editor& editor, const Rounding& rounding, Node& conv) {
  const ops::Args args(graph, conv);
  const Grids& grids = rounding.grids;
  const int64_t channels = std::ssize(grids.steps);
  const auto folds_safely = [](double step) { return step > 1e-15 && step < 1e15; };
  if (!args.constant(1) || args.rank(1) < 3 || args.shape(1)[1] != 1 ||
      args.integer("group", 1) != channels || args.shape(1)[0] % channels != 0 ||
      (grids.axis != 1 && grids.axis != 1 - args.rank(1)) ||
      grids.zeros != Channels(channels, grids.zeros[0]) ||
      !std::ranges::all_of(grids.steps, folds_safely))
    return;
  const int64_t filters = args.shape(1)[0];
  Channels scale = *vector_input(args, ops::kScale, filters, 1);
  for (int64_t f = 0; f < filters; ++f) scale[f] *= grids.steps[f / (filters / channels)];
  Shape shape(args.rank(1) - 1, 1);
  shape[0] = channels;
  Tensor units(DType::kFloat32, shape);
  for (int64_t c = 0; c < channels; ++c) units.values<float>()[c] = 1 / grids.steps[c];
  conv.set_input(ops::kScale, add_vector(graph, scale));

  const auto become = [](Node& node, const char* op) {
    node.op = op;
    node.inputs.resize(1);
    node.attributes = {};
  };
  Node* multiply = &rounding.quantize;
  graph.values[multiply->outputs[0]].dtype = DType::kFloat32;
  // A positive factor can pass a function that is straight on each side of 0.
  Node* before = editor.private_producer(multiply->inputs[0]);
  if (before != nullptr && acts_as_relu({graph, *before}, grids)) become(*before, "Relu");
  if (before != nullptr &&
      (before->op == "Relu" || before->op == "LeakyRelu" || before->op == "PRelu")) {
    std::swap(*before, *multiply);
    std::swap(before->inputs[0], multiply->inputs[0]);
    std::swap(before->outputs, multiply->outputs);
    multiply = before;
  }
  become(*multiply, "Mul");
  multiply->set_input(1, graph.add_constant(graph::make_constant(std::move(units))));
  fake_quantize(graph, rounding.dequantize, rounding.quantize.outputs[0],
                {.steps = {1}, .zeros = {grids.zeros[0]}});
}

}  // namespace

void fold_channel_grids(graph::Graph& graph) {
  const Editor editor(graph);
  for (Node& node : graph.nodes) {
    if (node.op != "Conv") continue;
    if (const auto rounding = rounding_at(graph, editor, editor.private_producer(node.inputs[0])))
      fold_steps(graph, editor, *rounding, node);
  }
  for (Node& node : graph.nodes) {
    if (const auto rounding = rounding_at(graph, editor, &node)) {
      fake_quantize(graph, node, rounding->quantize.inputs[0], rounding->grids);
      Editor::absorb(node, rounding->quantize);
    }
  }
}

}  // namespace smalti::passes
