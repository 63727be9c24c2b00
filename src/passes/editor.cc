#include "passes/editor.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/shape.h"

namespace smalti::passes {

using graph::kAbsent;
using graph::Node;
using graph::ValueId;

bool only_selects(const Node& node) {
  constexpr std::array kOperators = {"Expand", "Flatten", "Gather",    "Reshape",  "Slice",
                                     "Split",  "Squeeze", "Transpose", "Unsqueeze"};
  return std::ranges::count(kOperators, node.op) > 0 ||
         (node.op == "MaxPool" && node.outputs.size() == 1) ||
         (node.op == "Resize" && node.attributes.get<std::string>("mode", "nearest") == "nearest");
}

Editor::Editor(graph::Graph& graph)
    : graph_(graph), producers_(graph.values.size()), uses_(graph.values.size()) {
  for (Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kAbsent) ++uses_[id];
    }
    for (const ValueId id : node.outputs) {
      if (id != kAbsent) producers_[id] = &node;
    }
  }
  for (const ValueId id : graph.outputs) ++uses_[id];
}

Editor::~Editor() {
  std::erase_if(graph_.nodes, [](const Node& node) { return node.op.empty(); });
}

Node* Editor::producer(ValueId value, std::string_view op, int uses) const {
  if (value == kAbsent || value >= std::ssize(uses_) || uses_[value] != uses) return nullptr;
  Node* node = producers_[value];
  return node != nullptr && node->outputs.size() == 1 && (op.empty() || node->op == op) ? node
                                                                                        : nullptr;
}

std::optional<float> Editor::scalar(ValueId value) const {
  const graph::ConstantPtr& constant = graph_.values[value].constant;
  if (!constant || constant->dtype() != DType::kFloat32 || element_count(constant->shape()) != 1) {
    return std::nullopt;
  }
  return constant->tensor().values<float>()[0];
}

void Editor::absorb(Node& reader, Node& producer) {
  reader.origins.insert(reader.origins.begin(), producer.origins.begin(), producer.origins.end());
  producer = {};
}

void Editor::hand_over(Node& reader, Node& producer) {
  producer.outputs = reader.outputs;
  producer.origins.insert(producer.origins.end(), reader.origins.begin(), reader.origins.end());
  reader = std::exchange(producer, {});
}

}  // namespace smalti::passes
