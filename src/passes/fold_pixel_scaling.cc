// Folds the arithmetic by which a model normalises its own pixels, such as (x - 127.5) / 128, into
// the Conv that reads them. A shift is folded only if the Conv does not pad.
#include <cmath>
#include <numeric>

#include "base/shape.h"
#include "ops/framework/operator.h"
#include "passes/channels.h"
#include "passes/editor.h"
#include "passes/passes.h"

namespace smalti::passes {
namespace {

/// y = x * factor + shift
struct PixelScaling {
  double factor = 1;
  double shift = 0;
};

bool reads_colours(const ops::Args& conv) {
  return conv.constant(1) && conv.dtype(1) == DType::kFloat32 && conv.rank(1) == 4 &&
         conv.shape(1)[1] == 3 && conv.integer("group", 1) == 1 && element_count(conv.shape(1)) > 0;
}

bool pads(const graph::Node& conv) {
  return conv.attributes.get<std::string>("auto_pad", "").starts_with("SAME") ||
         std::ranges::any_of(conv.attributes.get<graph::Ints>("pads", {}),
                             [](int64_t pad) { return pad != 0; });
}

std::optional<PixelScaling> scaling_by(std::string_view op, double number) {
  if (op == "Mul") return PixelScaling{.factor = number};
  if (op == "Div") return PixelScaling{.factor = 1 / number};
  if (op == "Add") return PixelScaling{.shift = number};
  if (op == "Sub") return PixelScaling{.shift = -number};
  return std::nullopt;
}

/// Beyond the range of pixels, weights might overflow, or sums cancel and lose their digits.
bool is_moderate(const PixelScaling& scaling) {
  constexpr double kRange = 256;
  const double factor = std::abs(scaling.factor);
  return factor >= 1 / kRange && factor <= kRange && std::abs(scaling.shift) <= kRange * factor;
}

/// Takes such nodes away from before the Conv, and returns what they did together.
PixelScaling absorb_arithmetic(const graph::Graph& graph, const Editor& editor, graph::Node& conv) {
  PixelScaling all;
  while (graph::Node* node = editor.private_producer(conv.inputs[0])) {
    if (!scaling_by(node->op, 1) || ops::expands({graph, *node})) break;
    const bool commutes = node->op == "Mul" || node->op == "Add";
    const size_t side = commutes && editor.scalar(node->inputs[0]) ? 0 : 1;
    const std::optional<float> number = editor.scalar(node->inputs[side]);
    // A constant of rank 4 might be what gives the pixels that rank.
    if (!number || ops::Args(graph, *node).rank(side) >= 4) break;
    const PixelScaling own = *scaling_by(node->op, *number);
    const PixelScaling both = {all.factor * own.factor, all.shift + all.factor * own.shift};
    if (!is_moderate(both) || (both.shift != 0 && pads(conv))) break;
    all = both;
    conv.inputs[0] = node->inputs[1 - side];
    Editor::absorb(conv, *node);
  }
  return all;
}

}  // namespace

void fold_pixel_scaling(graph::Graph& graph) {
  const Editor editor(graph);
  for (graph::Node& node : graph.nodes) {
    const ops::Args conv(graph, node);
    if (node.op != "Conv" || !reads_colours(conv)) continue;
    const int64_t filters = conv.shape(1)[0];
    auto scale = vector_input(conv, ops::kScale, filters, 1);
    auto bias = vector_input(conv, ops::kBias, filters);
    if (!scale || !bias) continue;
    const PixelScaling scaling = absorb_arithmetic(graph, editor, node);
    if (scaling.shift != 0) {
      const std::vector<double> weights = conv.reals(1);
      const int64_t size = std::ssize(weights) / filters;
      for (int64_t filter = 0; filter < filters; ++filter) {
        const auto first = weights.begin() + filter * size;
        (*bias)[filter] += scaling.shift * (*scale)[filter] * std::reduce(first, first + size);
      }
      node.set_input(ops::kBias, add_vector(graph, *bias));
    }
    if (scaling.factor != 1) {
      for (double& each : *scale) each *= scaling.factor;
      node.set_input(ops::kScale, add_vector(graph, *scale));
    }
  }
}

}  // namespace smalti::passes
