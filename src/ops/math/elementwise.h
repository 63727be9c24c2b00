// Steps that compute each output element from the same element of their inputs, which are
// broadcast to the output's shape.
#pragma once

#include "kernels/arithmetic.h"
#include "kernels/functions/loops.h"
#include "ops/framework/lowering.h"

namespace smalti::ops {

Shapes infer_broadcast(const Args& args);

/// Allocates the output in the layout of the largest input, so that none is lost or gained.
View elementwise_output(Lowering& op);

// In these two, an operand of the result's shape may hold levels. So may the result, but after
// arithmetic the activation must then only clip and round.

void emit_activation(Lowering& op, const kernels::Activation& activation, View x, const View& y);

/// `c` is for kMulAdd, and must have the shape and strides of `b`.
void emit_arithmetic(Lowering& op, kernels::Arithmetic arithmetic, View a, View b, const View& y,
                     const kernels::Activation& activation = {}, const View& c = {});

/// For all other functions and types. `y` may be `a`.
void emit_loop(Lowering& op, const Work& work, kernels::Loop loop, const View& y, const View& a,
               const View& b = {}, const View& c = {});

/// Empty unless F is one of the functions that a device shares.
template <class F>
Work work_of() {
  if constexpr (requires { F::kFunction; }) return work::Map{F::kFunction};
  return {};
}

/// The view itself if it has the type, and otherwise a converted copy.
View cast(Lowering& op, const View& x, DType to);

/// The view itself, unless it holds levels, and then a copy in floats.
View widened(Lowering& op, const View& x);

/// A constant of rank 0.
View scalar_view(Lowering& op, float value);

}  // namespace smalti::ops
