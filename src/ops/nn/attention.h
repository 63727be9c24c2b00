#pragma once

#include "ops/framework/work.h"

namespace smalti::ops {

/// The operands of a FusedAttention node, as they lie.
struct AttentionParts {
  View queries;
  /// With a column for each token.
  View keys;
  View values;
  View result;
  /// For the adjustments.
  std::vector<View> operands;
  work::Attend work;
  double flops = 0;
};

}  // namespace smalti::ops
