// Brings each way that a file may spell a product with quantised weights to one form: a
// convolution, Gemm or MatMul from floats to floats, whose weights are still the file's bytes.
#include <algorithm>
#include <utility>

#include "base/shape.h"
#include "graph/builder.h"
#include "ops/framework/operator.h"
#include "ops/math/weights.h"
#include "passes/channels.h"
#include "passes/editor.h"
#include "passes/passes.h"

namespace smalti::passes {
namespace {

using graph::kAbsent;
using graph::Node;
using graph::ValueId;

/// The inputs of a DequantizeLinear.
struct Quantized {
  ValueId bytes;
  ValueId scale;
  ValueId zero;
};

/// A constant that has one number, or one for each of the channels. An absent one has zeros.
std::optional<Channels> for_channels(const graph::Graph& graph, ValueId id, int64_t channels) {
  const Node reader = {.inputs = {id}};
  const ops::Args args(graph, reader);
  if (!args.has(0)) return Channels(channels, 0);
  if (!args.constant(0) || args.rank(0) > 1) return std::nullopt;
  Channels values = args.reals(0);
  if (values.size() == 1) values.assign(channels, double{values[0]});
  return std::ssize(values) == channels ? std::optional(values) : std::nullopt;
}

template <class Byte>
kernels::WeightKind range_of(const graph::Constant& weights, const Channels& zeros) {
  Byte least = 0;
  Byte most = 0;
  weights.read([&](const void* elements) {
    const auto* bytes = static_cast<const Byte*>(elements);
    Byte low = bytes[0];
    Byte high = low;
    for (const Byte value : std::span(bytes, element_count(weights.shape()))) {
      low = std::min(low, value);
      high = std::max(high, value);
    }
    least = low;
    most = high;
  });
  const double low = least - std::ranges::max(zeros);
  const double high = most - std::ranges::min(zeros);
  using enum kernels::WeightKind;
  return low >= -64 && high <= 64 ? kSevenBits : low >= -128 && high <= 127 ? kBytes : kNineBits;
}

/// Gives them to `product`, unless they do not fit that form.
bool set_weights(graph::Graph& graph, Node& product, Quantized weights) {
  const graph::ConstantPtr bytes = graph.values[weights.bytes].constant;
  if (!bytes || !ops::kBytes.contains(bytes->dtype()) || element_count(bytes->shape()) == 0)
    return false;
  const size_t rank = bytes->shape().size();
  if (product.op.starts_with("Conv") ? rank < 3 : rank != 2) return false;
  const int64_t channels = bytes->shape()[ops::channel_axis({graph, product})];
  const auto scale = for_channels(graph, weights.scale, channels);
  const auto zeros = for_channels(graph, weights.zero, channels);
  if (!scale || !zeros || graph.values[weights.scale].dtype != DType::kFloat32 ||
      (weights.zero != kAbsent && graph.values[weights.zero].dtype != bytes->dtype())) {
    return false;
  }
  // Its kernel is padded to whole strides with bytes of 0.
  if (product.op == "ConvTranspose" && *zeros != Channels(channels, 0)) return false;
  product.set_input(1, weights.bytes);
  product.set_input(ops::kScale, add_vector(graph, *scale));
  product.set_input(ops::kWeightZero, add_vector(graph, *zeros));
  const auto range = bytes->dtype() == DType::kInt8 ? range_of<int8_t> : range_of<uint8_t>;
  product.attributes.set("weight_range", static_cast<int64_t>(range(*bytes, *zeros)));
  return true;
}

/// A product of what a DequantizeLinear makes of its weights.
void absorb_dequantize(graph::Graph& graph, Node& product, const Node& dequantize) {
  const ops::Args args(graph, dequantize);
  const int64_t axis = args.integer("axis", 1);
  const bool is_by_channel =
      std::cmp_equal(axis < 0 ? axis + args.rank(0) : axis, ops::channel_axis({graph, product}));
  if (args.output_dtype() == DType::kFloat32 && args.integer("block_size", 0) == 0 &&
      (is_by_channel || (element_count(args.shape(1)) == 1 &&
                         (!args.has(2) || element_count(args.shape(2)) == 1)))) {
    set_weights(graph, product, {dequantize.input(0), dequantize.input(1), dequantize.input(2)});
  }
}

/// DynamicQuantizeLinear, an integer product, Cast, and Mul by both scales. The input then gets a
/// scale for each row, which is nearer to the original and keeps a batch's rows apart.
void absorb_dynamic(graph::Graph& graph, const Editor& editor, Node& last) {
  const Node* cast = editor.private_producer(last.inputs[0], "Cast");
  const Node* scales = editor.private_producer(last.inputs[1], "Mul");
  const Node* sums = cast != nullptr ? editor.private_producer(cast->inputs[0]) : nullptr;
  if (scales == nullptr || sums == nullptr || !sums->op.ends_with("Integer")) return;
  const Node* quantize = editor.any_producer(sums->inputs[0]);
  if (quantize == nullptr || quantize->op != "DynamicQuantizeLinear" ||
      quantize->outputs != std::vector{sums->inputs[0], scales->inputs[0], sums->input(2)}) {
    return;
  }
  Node product = *sums;
  product.op.erase(product.op.find("Integer"));
  product.inputs = {quantize->inputs[0]};
  product.outputs = last.outputs;
  product.attributes.set("dynamic", 1);
  // A list of scales lies along the last axis, which in a Conv's result is not that of channels.
  const bool fits = product.op == "MatMul" || for_channels(graph, scales->inputs[1], 1);
  if (fits && set_weights(graph, product, {sums->inputs[1], scales->inputs[1], sums->input(3)}))
    last = std::move(product);
}

/// The same for the product in a QAttention, which is added before what is left of that.
void split_dynamic_attention(graph::Graph& graph, Node& node) {
  const auto quantize = std::ranges::find(
      graph.nodes, std::vector{node.input(0), node.input(3), node.input(6)}, &Node::outputs);
  if (quantize == graph.nodes.end() || quantize->op != "DynamicQuantizeLinear" ||
      graph.values[node.inputs[2]].dtype != DType::kFloat32)
    return;
  Node product =
      graph::Builder(graph, node.opset, node.origins[0])
          .make_node("MatMul", {quantize->inputs[0]}, {{"dynamic", 1}}, {DType::kFloat32});
  if (!set_weights(graph, product, {node.input(1), node.input(4), node.input(7)})) return;
  node.op = "com.microsoft.Attention";
  node.inputs = {product.outputs[0], kAbsent, node.input(2), node.input(5), node.input(8)};
  graph.nodes.push_back(std::move(product));
}

/// QLinearConv, QLinearMatMul or QGemm. Returns whether it has added others in its place.
bool add_between_floats(graph::Graph& graph, const Node& node) {
  const bool is_gemm = node.op == "com.microsoft.QGemm";
  if (!is_gemm && node.op != "QLinearConv" && node.op != "QLinearMatMul") return false;
  const ValueId scale = node.input(is_gemm ? 7 : 6);
  const ValueId zero = node.input(is_gemm ? 8 : 7);
  for (const ValueId one : {node.input(1), node.input(2), scale, zero}) {
    if (!for_channels(graph, one, 1)) return false;
  }
  Node product = node;
  product.op = is_gemm ? "Gemm" : node.op.substr(std::string_view("QLinear").size());
  product.inputs.clear();
  if (node.attributes.get<float>("alpha", 1) != 1 ||
      !set_weights(graph, product, {node.input(3), node.input(4), node.input(5)})) {
    return false;
  }
  if (const ValueId sums = node.input(is_gemm ? 6 : 8); sums != kAbsent) {
    const Channels steps = ops::Args(graph, product).reals(ops::kScale);
    std::optional<Channels> bias = for_channels(graph, sums, std::ssize(steps));
    if (!bias) return false;
    const double input_step = ops::Args(graph, node).scalar(1);
    for (size_t i = 0; i < steps.size(); ++i) (*bias)[i] *= steps[i] * input_step;
    product.set_input(ops::kBias, add_vector(graph, *bias));
  }
  graph::Builder builder(graph, node.opset, node.origins[0]);
  product.inputs[0] = builder.emit(
      "DequantizeLinear", {node.input(0), node.input(1), node.input(2)}, {}, {DType::kFloat32})[0];
  if (scale != kAbsent) product.outputs = {graph.add_value({})};
  graph.nodes.push_back(product);
  if (scale == kAbsent) return true;
  builder.emit("QuantizeLinear", {product.outputs[0], scale, zero});
  builder.last_node()->outputs = node.outputs;
  return true;
}

}  // namespace

void keep_quantized_weights(graph::Graph& graph) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (node.op == "com.microsoft.QAttention") split_dynamic_attention(graph, node);
    if (!add_between_floats(graph, node)) graph.nodes.push_back(std::move(node));
  }
  const Editor editor(graph);
  for (Node& node : graph.nodes) {
    if (node.op == "Mul") absorb_dynamic(graph, editor, node);
    const Node* source = is_product(node) || node.op == "ConvTranspose"
                             ? editor.any_producer(node.inputs[1])
                             : nullptr;
    if (source != nullptr && source->op.ends_with("DequantizeLinear"))
      absorb_dequantize(graph, node, *source);
    if (node.op == "Conv" && node.input(ops::kWeightZero) != kAbsent) {
      const Node* input = editor.any_producer(node.inputs[0]);
      if (input != nullptr && input->op.ends_with("DequantizeLinear") &&
          ops::kBytes.contains(graph.values[input->inputs[0]].dtype))
        node.attributes.set("reads_levels", 1);
    }
  }
}

}  // namespace smalti::passes
