#pragma once

#include "ops/framework/lowering.h"

namespace smalti::ops {

/// Picks positions along an axis, as numpy.take does with flat int64 `indices`. Negative ones count
/// from the end, and one out of range throws when the step runs.
View take(Lowering& op, const View& x, int axis, const View& indices);
View take(Lowering& op, const View& x, int axis, const Ints& indices);

}  // namespace smalti::ops
