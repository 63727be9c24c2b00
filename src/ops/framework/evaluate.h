// Working on one node at a time, with no plan: how constants are folded, and how nodes run whose
// output shapes depend on data.
#pragma once

#include "graph/graph.h"
#include "ops/framework/operator.h"

namespace smalti::ops {

/// Whether all inputs are constants, and no subgraph has to run.
bool is_foldable(const Args& args);

/// Sets the shapes of the node's outputs. Its static inputs must be constants.
void infer(graph::Graph& graph, const graph::Node& node);

/// The parts of a node that `expands`, ending in an Identity for each output. Its inputs'
/// shapes must be known, and its static inputs constants.
std::vector<graph::Node> expand(graph::Graph& graph, const graph::Node& node);

/// Makes the node's outputs constants. Its inputs must be constants, unless only their shapes are
/// read. `subgraphs` is needed for control flow alone.
void evaluate(graph::Graph& graph, const graph::Node& node, SubgraphRunner* subgraphs = nullptr);

}  // namespace smalti::ops
