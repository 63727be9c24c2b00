// A Concat that begins with all the parts of an earlier one takes that one's result instead. Each
// of DenseNet's layers is then written once, into the block's last Concat, and never copied.
#include <map>

#include "ops/framework/args.h"
#include "passes/passes.h"

namespace smalti::passes {

void nest_concats(graph::Graph& graph) {
  using Parts = std::vector<graph::ValueId>;
  std::map<std::pair<int, Parts>, graph::ValueId> joined;
  for (graph::Node& node : graph.nodes) {
    if (node.op != "Concat") continue;
    const int axis = ops::Args(graph, node).axis(0);
    joined.try_emplace({axis, node.inputs}, node.outputs[0]);
    const auto earlier = joined.find({axis, Parts(node.inputs.begin(), node.inputs.end() - 1)});
    if (earlier != joined.end()) node.inputs = {earlier->second, node.inputs.back()};
  }
}

}  // namespace smalti::passes
