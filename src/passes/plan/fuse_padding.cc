// Zeros padded around an image become the padding of the Conv that reads it. Pooling is left
// alone, as its padding is not zeros.
#include <algorithm>

#include "ops/tensor/slicing.h"
#include "passes/editor.h"
#include "passes/passes.h"

namespace smalti::passes {

void fuse_padding(graph::Graph& graph) {
  const Editor editor(graph);
  for (graph::Node& conv : graph.nodes) {
    graph::Node* pad = conv.op == "Conv" ? editor.private_producer(conv.inputs[0], "Pad") : nullptr;
    if (pad == nullptr || conv.attributes.get<std::string>("auto_pad", "NOTSET") != "NOTSET")
      continue;
    const ops::Padding padding = ops::read_padding({graph, *pad});
    if (padding.mode != ops::Padding::kConstant || padding.value.values<float>()[0] != 0) continue;

    graph::Ints added;
    bool fits = true;
    for (const graph::Ints& side : {padding.before, padding.after}) {
      fits =
          fits && side[0] == 0 && side[1] == 0 && *std::min_element(side.begin(), side.end()) == 0;
      added.insert(added.end(), side.begin() + 2, side.end());
    }
    if (!fits) continue;
    const graph::Ints own = conv.attributes.get<graph::Ints>("pads", {});
    for (size_t i = 0; i < own.size(); ++i) added[i] += own[i];
    conv.attributes.set("pads", added);
    conv.inputs[0] = pad->inputs[0];
    Editor::absorb(conv, *pad);
  }
}

}  // namespace smalti::passes
