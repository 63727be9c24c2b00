#pragma once

#include "kernels/activation.h"
#include "kernels/panels.h"
#include "ops/framework/view.h"

namespace smalti::ops {

/// The operands of y = a b, as matrices with the same leading axes.
struct MatrixProduct {
  View a;
  /// Absent if B is the node's second input, a constant matrix that has these strides.
  View b;
  kernels::Strides2d constant_strides;
  View y;
  View bias;
  View residual;
  kernels::Activation activation;
  /// If not 0, each run of so many rows is one sample's, and they may affect each other's rounding.
  int64_t tokens = 0;
};

}  // namespace smalti::ops
