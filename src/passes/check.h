#pragma once

#include <set>
#include <string>

#include "graph/graph.h"

namespace smalti::passes {

/// Gives each value its type, and holds each node to its operator's entry. Throws UnsupportedError
/// with all that the graph needs and Smalti lacks, together with the importer's `lacks`.
void check(graph::Graph& graph, std::set<std::string> lacks = {});

/// Throws UnsupportedError with a list of what a simplified graph needs and a GPU lacks.
void check_for_device(const graph::Graph& graph);

}  // namespace smalti::passes
