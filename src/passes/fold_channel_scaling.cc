// Folds BatchNormalization, and Mul or Add by a constant for each channel, into the Conv before
// it. The weights stay as they are: the factors go beside them and are applied while packing.
#include <cmath>

#include "base/shape.h"
#include "ops/framework/operator.h"
#include "passes/channels.h"
#include "passes/editor.h"
#include "passes/passes.h"

namespace smalti::passes {
namespace {

/// y = x * scale + shift
struct Scaling {
  Channels scale;
  Channels shift;
};

std::optional<Scaling> of_batch_norm(const ops::Args& args, int64_t channels) {
  const auto gamma = vector_input(args, 1, channels);
  const auto beta = vector_input(args, 2, channels);
  const auto mean = vector_input(args, 3, channels);
  const auto variance = vector_input(args, 4, channels);
  if (!gamma || !beta || !mean || !variance) return std::nullopt;
  Scaling scaling = {*gamma, *beta};
  for (int64_t c = 0; c < channels; ++c) {
    scaling.scale[c] /= std::sqrt((*variance)[c] + args.real("epsilon", 1e-5F));
    scaling.shift[c] -= (*mean)[c] * scaling.scale[c];
  }
  return scaling;
}

std::optional<Scaling> of_arithmetic(const ops::Args& args, size_t input, const Shape& weights) {
  const auto values = channel_input(args, input, weights);
  if (!values) return std::nullopt;
  if (args.node().op == "Mul") return Scaling{*values, Channels(weights[0], 0)};
  return Scaling{Channels(weights[0], 1), *values};
}

bool fold_into(graph::Graph& graph, graph::Node& conv, const ops::Args& reader, size_t side) {
  const ops::Args args(graph, conv);
  if (!args.constant(1) || args.rank(1) < 3 || element_count(args.shape(1)) == 0) return false;
  const int64_t channels = args.shape(1)[0];
  auto scale = vector_input(args, ops::kScale, channels, 1);
  auto bias = vector_input(args, ops::kBias, channels);
  const auto next = reader.node().op == "BatchNormalization"
                        ? (side == 0 ? of_batch_norm(reader, channels) : std::nullopt)
                        : of_arithmetic(reader, 1 - side, args.shape(1));
  if (!scale || !bias || !next) return false;
  for (int64_t c = 0; c < channels; ++c) {
    if (!std::isfinite(next->scale[c])) return false;  // padding's zeros would make it NaN
    (*scale)[c] *= next->scale[c];
    (*bias)[c] = (*bias)[c] * next->scale[c] + next->shift[c];
  }
  conv.set_input(ops::kBias, add_vector(graph, *bias));
  if (reader.node().op != "Add") conv.set_input(ops::kScale, add_vector(graph, *scale));
  return true;
}

}  // namespace

void fold_channel_scaling(graph::Graph& graph) {
  const Editor editor(graph);
  for (graph::Node& node : graph.nodes) {
    if (node.op != "BatchNormalization" && node.op != "Mul" && node.op != "Add") continue;
    if (ops::expands({graph, node})) continue;
    for (const size_t side : {0, 1}) {
      graph::Node* conv = editor.private_producer(node.inputs[side], "Conv");
      if (conv != nullptr && fold_into(graph, *conv, {graph, node}, side)) {
        Editor::hand_over(node, *conv);
        break;
      }
    }
  }
}

}  // namespace smalti::passes
