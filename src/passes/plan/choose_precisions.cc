// Gives each product the fastest of the precisions that the file or the user allows. That follows
// from the shape of one image, or of one row.
#include <algorithm>
#include <tuple>
#include <utility>

#include "base/shape.h"
#include "ops/framework/operator.h"
#include "ops/math/weights.h"
#include "ops/nn/convolutions.h"
#include "passes/editor.h"
#include "passes/passes.h"

namespace smalti::passes {
namespace {

using kernels::has_dot_product;
using kernels::Quantization;
using kernels::WeightKind;

/// As a share of the cost in float32.
double cost_in(const ops::Args& args, const Quantization& quantization) {
  if (kernels::fastest_tile(quantization.weights) == nullptr || element_count(args.shape(1)) == 0)
    return kernels::kInfinity;
  // Where Winograd's algorithm in float32 is nearly as fast as direct sums, as on early layers, the
  // error is not worth it unless a calibration has cut it.
  if (quantization.is_by_image && !args.has(ops::kTypicalInput))
    return 1.15 * ops::ConvShape(args).cost_in(quantization, /*only_directly=*/true);
  if (args.node().op == "Conv") return ops::ConvShape(args).cost_in(quantization);
  if (args.rank(1) != 2) return kernels::kInfinity;
  constexpr int64_t kSomeRows = 240;
  const size_t axis = ops::channel_axis(args);
  const kernels::Panels layout(args.shape(1)[1 - axis], args.shape(1)[axis]);
  return kernels::LowPrecisionGemm(layout, quantization).cost(kSomeRows) / kSomeRows /
         layout.size();
}

bool reads_pixels(const ops::Args& args) {
  return args.node().op == "Conv" && args.shape(0)[1] <= 4;
}

/// A sound is left to its patches, as its quiet stretches matter as much as its loud ones.
bool rounds_by_image(const ops::Args& args) {
  if (args.node().op != "Conv") return false;
  const ops::ConvShape shape(args);
  return shape.window.y.kernel > 1 && shape.window.x.kernel > 1 && shape.reads_pixels_often();
}

/// A file's own bytes, or else as many bits as the fastest tile takes.
Quantization in_integers(const ops::Args& args, kernels::Grid input) {
  if (!args.has(ops::kWeightZero)) {
    return {.weights = has_dot_product() ? WeightKind::kBytes : WeightKind::kQuads,
            .rounds_weights = true,
            .input = input,
            .is_by_image = !input && rounds_by_image(args)};
  }
  const auto weights = static_cast<WeightKind>(args.integer("weight_range", 0));
  // Most of an image's own levels would spill.
  const bool needs_words =
      weights == WeightKind::kBytes && !has_dot_product() && reads_pixels(args);
  return {needs_words ? WeightKind::kNineBits : weights, false, input};
}

/// With fewer filters or weights in each, rounding and scaling are nearly all of the work.
bool fills_a_vector(const ops::Args& args, kernels::Grid input) {
  const Shape& weights = args.shape(1);
  const int64_t filters = weights[ops::channel_axis(args)];
  if (args.node().op != "Conv") return filters >= 16 && element_count(weights) >= 16 * filters;
  ops::ConvShape shape(args);
  shape.quantization = in_integers(args, input);
  return filters * shape.with_pixels_abreast().abreast >= 16;
}

/// In float32, as a share of the cost without the file's roundings.
double cost_between_roundings(const ops::Args& args, kernels::Grid input) {
  // With a dot product of bytes, even a thin layer is better than a detour through floats.
  if (has_dot_product() && fills_a_vector(args, input)) return kernels::kInfinity;
  constexpr double kRounding = 5;  // in multiply-adds
  const Shape& weights = args.shape(1);
  return 1 + kRounding * weights[ops::channel_axis(args)] /
                 std::max<int64_t>(element_count(weights), 1);
}

/// The layer that reads pixels, thin ones and a classifier lose the most, and would gain the least.
bool is_delicate(const ops::Args& args, bool is_last) {
  const int64_t least_depth = has_dot_product() ? 64 : 96;
  const Shape& weights = args.shape(1);
  if (weights.size() < 2 || element_count(weights) / least_depth < weights[ops::channel_axis(args)])
    return true;
  return reads_pixels(args) || (is_last && args.rank(0) <= 2);
}

/// As in a squeeze-and-excitation block, whose error would scale a whole channel.
bool gives_one_pixel(const ops::Args& args) {
  return args.node().op == "Conv" && ops::ConvShape(args).window.output_pixels() == 1;
}

}  // namespace

Precision::Least Precision::least_for(const graph::Node& node) const {
  Least result = least;
  for (const graph::Origin& origin : node.origins) {
    if (const auto found = layers.find(origin.name); found != layers.end())
      result = std::min(result, found->second);
  }
  return result;
}

void choose_precisions(graph::Graph& graph, const Precision& precision) {
  bool is_last = true;
  for (auto next = graph.nodes.rbegin(); next != graph.nodes.rend(); ++next) {
    graph::Node& node = *next;
    if (!is_product(node)) continue;
    const kernels::Grid input = std::exchange(node.quantization, {}).value_or(Quantization()).input;
    const ops::Args args(graph, node);
    const bool is_robust =
        precision.least == Precision::kInt8 && !is_delicate(args, std::exchange(is_last, false));
    if (!args.constant(1) || args.flag("exact")) continue;
    const bool is_in_file = args.has(ops::kWeightZero) && (input || args.flag("dynamic"));
    const Precision::Least least =
        gives_one_pixel(args) ? Precision::kFloat32 : precision.least_for(node);

    std::optional<Quantization> best;
    double least_cost = is_in_file && input ? cost_between_roundings(args, input) : 1;
    const auto consider = [&](const Quantization& candidate) {
      const double cost = cost_in(args, candidate);
      if (cost < least_cost) std::tie(best, least_cost) = std::pair(candidate, cost);
    };
    if (is_in_file || (is_robust && least == Precision::kInt8)) consider(in_integers(args, input));
    if (least != Precision::kFloat32 && !is_in_file) consider({.weights = WeightKind::kBfloat16});
    // narrow_storage takes this back unless its input and result can both be levels.
    if (is_in_file && input && node.op == "Conv" && ops::ConvShape(args).is_depthwise &&
        kernels::LevelDepthwise::can_run(in_integers(args, input).weights, args.shape(1)[1]))
      best = in_integers(args, input);
    node.quantization = best;
  }
}

}  // namespace smalti::passes
