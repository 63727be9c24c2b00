// What passes need to know of nodes that hold subgraphs.
#pragma once

#include "ops/framework/args.h"

namespace smalti::ops {

/// The inputs before those that are captured for subgraphs.
size_t own_input_count(const graph::Node& node);

/// For an If on a constant, the branch that it takes. Otherwise null.
const graph::Subgraph* known_branch(const Args& args);

}  // namespace smalti::ops
