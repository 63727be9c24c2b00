// Chooses the products that run in integers: of those that the file or the user has quantised, the
// ones that are faster so. That follows from the shape of one image, or of one row.
#include <algorithm>
#include <map>
#include <utility>

#include "base/shape.h"
#include "ops/framework/operator.h"
#include "ops/math/weights.h"
#include "ops/nn/convolutions.h"
#include "passes/editor.h"
#include "passes/passes.h"

namespace smalti::passes {
namespace {

bool integers_pay(const ops::Args& args, const kernels::Quantization& quantization) {
  if (args.node().op == "Conv") return ops::ConvShape(args).pays_in_integers(quantization);
  if (args.rank(1) != 2) return false;
  constexpr int64_t kSomeRows = 60;
  const size_t axis = ops::channel_axis(args);
  const kernels::Panels layout(args.shape(1)[1 - axis], args.shape(1)[axis]);
  return kernels::IntegerGemm::cost(layout, quantization, kSomeRows) < kSomeRows * layout.size();
}

/// The layer that reads pixels, thin ones and a classifier lose the most, and would gain the least.
bool is_delicate(const ops::Args& args, bool is_last) {
  constexpr int64_t kLeastDepth = 96;
  const Shape& weights = args.shape(1);
  if (weights.size() < 2 || element_count(weights) / kLeastDepth < weights[ops::channel_axis(args)])
    return true;
  return args.node().op == "Conv" ? args.shape(0)[1] <= 4 : is_last && args.rank(0) <= 2;
}

/// A product rounds its own input, so no pass need do that for products alone.
void drop_spare_rounding(graph::Graph& graph) {
  std::map<graph::ValueId, std::vector<graph::Node*>> readers;
  for (graph::Node& node : graph.nodes) {
    if (node.quantization && node.quantization->input) readers[node.inputs[0]].push_back(&node);
  }
  const Editor editor(graph);
  for (const auto& [value, products] : readers) {
    graph::Node* rounding = editor.producer(value, "Activation", std::ssize(products));
    if (rounding == nullptr || !rounding->activation.only_rounds()) continue;
    for (graph::Node* product : products) product->inputs[0] = rounding->inputs[0];
    Editor::absorb(*products[0], *rounding);
  }
}

}  // namespace

void choose_integers(graph::Graph& graph, const Precision& precision) {
  bool is_last = true;
  for (auto next = graph.nodes.rbegin(); next != graph.nodes.rend(); ++next) {
    graph::Node& node = *next;
    if (!is_product(node)) continue;
    kernels::Quantization quantization =
        std::exchange(node.quantization, {}).value_or(kernels::Quantization());
    const ops::Args args(graph, node);
    const bool is_in_file =
        args.has(ops::kWeightZero) && (quantization.input || args.flag("dynamic"));
    const bool is_asked = precision.is_int8 && !is_delicate(args, std::exchange(is_last, false)) &&
                          std::ranges::none_of(node.origins, [&](const graph::Origin& origin) {
                            return precision.float_layers.contains(origin.name);
                          });
    if (!args.constant(1) || args.flag("exact") || !(is_in_file || is_asked)) continue;
    quantization.weights = static_cast<kernels::WeightRange>(args.integer("weight_range", 0));
    if (integers_pay(args, quantization)) node.quantization = quantization;
  }
  drop_spare_rounding(graph);
}

}  // namespace smalti::passes
