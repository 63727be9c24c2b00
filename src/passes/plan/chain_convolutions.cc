// Joins a depthwise Conv to the one before it. On large images a direct or strided one is joined
// too, and then a pointwise one after either. The same kernels run, so no bit changes.
#include "base/shape.h"
#include "ops/nn/convolutions.h"
#include "passes/editor.h"
#include "passes/passes.h"

namespace smalti::passes {
namespace {

using graph::Node;

/// In floats.
constexpr int64_t kLargeImage = 128 << 10;
/// A direct convolution does so much with each value that only main memory holds it up.
constexpr int64_t kHugeImage = 512 << 10;
constexpr int64_t kSmallWeights = 24 << 10;
/// A row must fill a few register tiles.
constexpr int64_t kWideRow = 12;

/// Every row reads all the weights, so they must stay in cache beside the ring.
bool is_thin_and_wide(const ops::Args& conv) {
  const ops::ConvShape shape(conv);
  return element_count(conv.shape(1)) <= kSmallWeights && shape.window.x.output >= kWideRow &&
         !shape.is_by_image();
}

bool suits_rows(const ops::Args& conv) {
  return ops::ConvShape(conv).is_direct() && is_thin_and_wide(conv);
}

bool pays_to_read_a_ring(const ops::Args& conv) {
  const ops::ConvShape shape(conv);
  const kernels::WindowAxis& y = shape.window.y;
  if (2 * y.kernel * y.dilation > y.input) return false;
  const int64_t input = shape.in_channels * shape.window.input_pixels();
  if (shape.is_depthwise) return input >= kLargeImage;
  return input >= kHugeImage && !shape.window.is_pointwise() &&
         (shape.is_direct() || shape.is_strided_winograd()) && is_thin_and_wide(conv);
}

bool suits_channels(const ops::ConvShape& shape) {
  constexpr int64_t kSmallImage = 1024;  // in pixels
  return shape.groups == 1 && shape.window.is_pointwise() &&
         shape.window.output_pixels() <= kSmallImage;
}

void append(Node& reader, Node& producer, const char* kind) {
  Node chain = {.op = kind,
                .inputs = {producer.inputs[0]},
                .outputs = reader.outputs,
                .origins = reader.origins};
  chain.stages = producer.stages.empty() ? std::vector{producer} : producer.stages;
  chain.stages.push_back(reader);
  reader = std::move(chain);
  Editor::absorb(reader, producer);
}

}  // namespace

void chain_convolutions(graph::Graph& graph) {
  const Editor editor(graph);
  for (Node& node : graph.nodes) {
    Node* producer = node.op == "Conv" ? editor.private_producer(node.inputs[0]) : nullptr;
    if (producer == nullptr || graph.values[node.inputs[0]].dtype != DType::kFloat32) continue;
    const ops::ConvShape shape({graph, node});
    if (shape.is_depthwise && shape.quantization) continue;
    const bool starts = producer->op == "Conv" && pays_to_read_a_ring({graph, node}) &&
                        suits_rows({graph, *producer});
    const bool ends = producer->op == "RowChain" && producer->stages.size() == 2 &&
                      shape.window.is_pointwise() && suits_rows({graph, node});
    if (starts || ends) {
      append(node, *producer, "RowChain");
    } else if (producer->op == "Conv" && shape.is_depthwise &&
               suits_channels(ops::ConvShape({graph, *producer}))) {
      append(node, *producer, "ChannelChain");
    }
  }
}

}  // namespace smalti::passes
