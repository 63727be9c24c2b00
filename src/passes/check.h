#pragma once

#include <set>
#include <string>

#include "graph/graph.h"

namespace smalti::passes {

/// Gives each value its type, and holds each node to its operator's entry. Throws UnsupportedError
/// with all that the graph needs and Smalti lacks, together with the importer's `lacks`.
void check(graph::Graph& graph, std::set<std::string> lacks = {});

}  // namespace smalti::passes
