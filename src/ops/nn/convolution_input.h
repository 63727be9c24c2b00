// In low precision, floats that many windows would each round are rounded once, beforehand.
#pragma once

#include "ops/nn/convolutions.h"

namespace smalti::ops {

struct ConvInput {
  /// Channels-last.
  View images;
  /// If they were rounded by image, a kernels::Grid for each.
  View grids;
};

ConvInput convolution_input(Lowering& op, const ConvShape& shape);

}  // namespace smalti::ops
