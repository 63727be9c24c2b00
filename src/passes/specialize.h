#pragma once

#include <optional>
#include <span>

#include "graph/graph.h"

namespace smalti::passes {

using GraphPtr = std::shared_ptr<const graph::Graph>;
using NodePtr = std::shared_ptr<const graph::Node>;

/// The later part of a graph. There is one for each cut and each set of shapes before it, so its
/// nodes are shared with the whole.
struct Tail {
  /// The values, numbered as in the whole, with the inputs and outputs. It has no nodes.
  graph::Graph frame;
  std::vector<NodePtr> nodes;
};
using TailPtr = std::shared_ptr<const Tail>;

/// A graph cut where shapes come to depend on data.
struct Segment {
  /// All the nodes whose shapes follow from the inputs' shapes. It has the graph's inputs and, if
  /// nothing remains, its outputs.
  graph::Graph planned;

  struct Remainder {
    /// The nodes that can be evaluated once `planned` has run. Its inputs are the graph's, then
    /// the outputs of `planned`.
    graph::Graph unplanned;
    /// Goes from the outputs of `unplanned` to the graph's.
    TailPtr rest;
  };
  std::optional<Remainder> remainder;
};

/// Gives values their shapes for inputs of these shapes, and folds what is computed from shapes.
Segment specialize(const GraphPtr& graph, std::span<const Shape> input_shapes);
Segment specialize(const TailPtr& tail, std::span<const Shape> input_shapes);

/// The shape of each value, as far as it follows from these.
std::vector<std::optional<Shape>> infer_shapes(graph::Graph graph,
                                               std::span<const Shape> input_shapes);

}  // namespace smalti::passes
