// Finding and merging neighbouring nodes during one pass over a graph.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace smalti::passes {

inline bool is_product(const graph::Node& node) {
  return node.op == "Conv" || node.op == "Gemm" || node.op == "MatMul";
}

/// Whether each of its results is an element of its first input.
bool only_selects(const graph::Node& node);

class Editor {
 public:
  explicit Editor(graph::Graph& graph);
  Editor(const Editor&) = delete;
  Editor& operator=(const Editor&) = delete;
  /// Erases the nodes that were merged away.
  ~Editor();

  /// The node that computes `value` and nothing else, if the value has only one use, and so may
  /// be fused away. If `op` is given, the node must be that operator.
  graph::Node* private_producer(graph::ValueId value, std::string_view op = "") const {
    return producer(value, op, 1);
  }
  /// The same for a value that a pattern uses several times.
  graph::Node* producer(graph::ValueId value, std::string_view op, int uses) const;

  /// Null for a constant or an input.
  const graph::Node* any_producer(graph::ValueId value) const {
    return value < std::ssize(producers_) ? producers_[value] : nullptr;
  }

  /// The value of a float32 constant with one element.
  std::optional<float> scalar(graph::ValueId value) const;

  /// Removes `producer`, whose work `reader` has taken over.
  static void absorb(graph::Node& reader, graph::Node& producer);

  /// The reverse: `producer` has taken over `reader`'s work, and moves to its place, where all of
  /// the reader's inputs are ready.
  static void hand_over(graph::Node& reader, graph::Node& producer);

 private:
  graph::Graph& graph_;
  std::vector<graph::Node*> producers_;
  std::vector<int> uses_;
};

}  // namespace smalti::passes
