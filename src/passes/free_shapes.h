#pragma once

#include "graph/graph.h"
#include "smalti/model_info.h"

namespace smalti::passes {

/// Absent if even the rank is unknown.
using FreeShape = std::optional<std::vector<Dimension>>;

/// The shape of each value, for inputs whose axes may be free. A size is given only if it holds
/// for all such inputs, and an axis has an input's name only if it always has that size.
std::vector<FreeShape> infer_free_shapes(const graph::Graph& graph, std::vector<FreeShape> inputs);

}  // namespace smalti::passes
