// Joins a depthwise Conv to the one before it and, on large images, to a pointwise one after it.
// The same kernels run, so no bit changes.
#include "base/shape.h"
#include "ops/convolutions.h"
#include "passes/editor.h"
#include "passes/passes.h"

namespace smalti::passes {
namespace {

using graph::Node;

/// In floats.
constexpr int64_t kLargeImage = 128 << 10;
constexpr int64_t kSmallWeights = 24 << 10;
/// A row must fill a few register tiles.
constexpr int64_t kWideRow = 12;

/// Every row reads all the weights, so they must stay in cache beside the ring.
bool suits_rows(const ops::Args& conv) {
  const ops::ConvShape shape(conv);
  return shape.is_direct() && element_count(conv.shape(1)) <= kSmallWeights &&
         shape.window.x.output >= kWideRow;
}

bool is_large_depthwise(const ops::ConvShape& shape) {
  const kernels::WindowAxis& y = shape.window.y;
  return shape.is_depthwise && shape.in_channels * shape.window.input_pixels() >= kLargeImage &&
         2 * y.kernel * y.dilation <= y.input;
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
    if (producer == nullptr) continue;
    const ops::ConvShape shape({graph, node});
    const bool starts =
        producer->op == "Conv" && is_large_depthwise(shape) && suits_rows({graph, *producer});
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
