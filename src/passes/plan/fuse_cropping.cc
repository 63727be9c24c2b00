// A causal convolution pads both ends and then slices the far one off. With the Slice's shape as
// its own, the Conv does not compute what would be dropped.
#include <algorithm>

#include "ops/tensor/slicing.h"
#include "passes/editor.h"
#include "passes/passes.h"

namespace smalti::passes {

void fuse_cropping(graph::Graph& graph) {
  const Editor editor(graph);
  for (graph::Node& node : graph.nodes) {
    if (node.op != "Slice") continue;
    graph::Node* conv = editor.private_producer(node.inputs[0], "Conv");
    if (conv == nullptr) continue;
    const ops::Args args(graph, node);
    const std::vector<ops::AxisSlice> slices = ops::read_slice(args);
    const auto is_prefix = [](const ops::AxisSlice& s) { return s.start == 0 && s.step == 1; };
    if (std::all_of(slices.begin(), slices.end(), is_prefix) &&
        slices[0].count == args.shape(0)[0] && slices[1].count == args.shape(0)[1]) {
      Editor::hand_over(node, *conv);
    }
  }
}

}  // namespace smalti::passes
