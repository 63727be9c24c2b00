#include "import/mxnet/signature.h"

#include <algorithm>

#include "import/mxnet/builder.h"

namespace smalti::import::mxnet {
namespace {

bool keeps_shape(const SymbolNode& node) {
  const Converter* converter = find_converter(node.op);
  return converter != nullptr && converter->keeps_shape;
}

/// A convolution fixes the rank and the channels of its input.
KnownShape demanded_by(const SymbolNode& node, const Symbol& symbol, const Weights& weights) {
  if (node.op != "Convolution" || node.inputs.size() < 2) return std::nullopt;
  const auto stored = weights.by_name.find(symbol.name_of(node.inputs[1]));
  if (stored == weights.by_name.end() || stored->second->shape().size() < 3) return std::nullopt;
  const Shape& filters = stored->second->shape();
  std::vector<Dimension> axes(filters.size());
  if (node.settings.integer("num_group", 1) == 1) axes[1].size = filters[1];
  return axes;
}

KnownShape given_by(const SymbolNode& node, std::vector<Dimension> axes) {
  const Settings& settings = node.settings;
  if (keeps_shape(node)) return axes;
  if (axes.size() < 2) return std::nullopt;
  if (node.op == "FullyConnected") {
    if (settings.flag("flatten", true)) axes.resize(2);
    axes.back() = {settings.integer("num_hidden")};
  } else if (is_among(node.op, "Convolution Deconvolution Pooling")) {
    if (node.op != "Pooling") axes[1] = {settings.integer("num_filter")};
    std::fill(axes.begin() + 2, axes.end(),
              settings.flag("global_pool") ? Dimension{1} : Dimension{});
  } else if (is_among(node.op, "Flatten flatten")) {
    const auto is_one = [](const Dimension& axis) { return axis.size == 1; };
    axes = {axes[0], std::all_of(axes.begin() + 2, axes.end(), is_one) ? axes[1] : Dimension{}};
  } else if (is_among(node.op, "Concat concat slice_axis")) {
    const int64_t axis = settings.integer(node.op == "slice_axis" ? "axis" : "dim", 1);
    if (axis < 0 || axis >= std::ssize(axes)) return std::nullopt;
    axes[axis] = {};
  } else {
    return std::nullopt;
  }
  return axes;
}

}  // namespace

std::vector<KnownShape> implied_shapes(const Symbol& symbol, const Weights& weights,
                                       const std::vector<bool>& used) {
  std::vector<KnownShape> shapes(symbol.nodes.size());
  for (size_t index = shapes.size(); index-- > 0;) {
    const SymbolNode& node = symbol.nodes[index];
    if (!used[index] || node.inputs.empty() || node.inputs[0].output != 0) continue;
    KnownShape& input = shapes[node.inputs[0].node];
    if (!input) input = keeps_shape(node) ? shapes[index] : demanded_by(node, symbol, weights);
  }

  bool has_batch = false;  // Other inputs need not share the first one's.
  for (size_t index = 0; index < shapes.size(); ++index) {
    const SymbolNode& node = symbol.nodes[index];
    if (node.is_variable() && shapes[index] && !std::exchange(has_batch, true)) {
      shapes[index]->front().name = "batch";
    }
    if (!used[index] || node.inputs.empty() || node.inputs[0].output != 0) continue;
    if (const KnownShape& input = shapes[node.inputs[0].node]) {
      shapes[index] = given_by(node, *input);
    }
  }
  return shapes;
}

}  // namespace smalti::import::mxnet
