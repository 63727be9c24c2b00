// Copies constants out of the model's file, all but large weights, which go from the file straight
// into their packed form, and vast tables, which stay there.
#include "base/shape.h"
#include "passes/editor.h"
#include "passes/passes.h"

namespace smalti::passes {

void load_constants(graph::Graph& graph) {
  constexpr int64_t kLargeElements = 1 << 12;
  const auto load = [&](graph::ValueId id, bool is_packed) {
    if (id == graph::kAbsent || !graph.values[id].constant) return;
    const graph::Constant& constant = *graph.values[id].constant;
    if (!is_packed || element_count(constant.shape()) < kLargeElements) constant.tensor();
  };
  for (const graph::Node& node : graph.nodes) {
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      if (node.op == "Gather" && input == 0) {
        const graph::ConstantPtr& table = graph.values[node.inputs[0]].constant;
        if (table && table->table_in_file() != nullptr) continue;
      }
      load(node.inputs[input], is_product(node) && input == 1);
    }
  }
  for (const graph::ValueId id : graph.outputs) load(id, false);
}

}  // namespace smalti::passes
