#pragma once

#include "passes/specialize.h"

namespace smalti::passes {

/// Whether the graph provably gives each row of a batch what that row alone would get: no node
/// mixes rows, or treats them by their place or number. The first axis of each input and output
/// counts the rows. `takes_fewer` says whether the inputs' first axes are free.
bool has_independent_rows(const GraphPtr& graph, std::span<const Shape> input_shapes,
                          bool takes_fewer);

}  // namespace smalti::passes
