// Steps that compute each output element from the same element of their inputs, which are
// broadcast to the output's shape.
#pragma once

#include "kernels/arithmetic.h"
#include "ops/framework/lowering.h"

namespace smalti::ops {

/// Allocates the output in the layout of the largest input, so that none is lost or gained.
View elementwise_output(Lowering& op);

void emit_activation(Lowering& op, const kernels::Activation& activation, View x, const View& y);

/// `c` is for kMulAdd, and must have the shape and strides of `b`.
void emit_arithmetic(Lowering& op, kernels::Arithmetic arithmetic, View a, View b, const View& y,
                     const kernels::Activation& activation = {}, const View& c = {});

/// Works on `count` elements of an output and up to three inputs, each with its stride. For types
/// and operators that have no vector kernel.
using ScalarLoop = void (*)(std::byte* const* operands, const int64_t* strides, int64_t count);

void emit_scalar_loop(Lowering& op, ScalarLoop loop, const View& y, const View& a,
                      const View& b = {}, const View& c = {});

/// The loop for y = Function()(inputs...).
template <class Function, class Out, class... In>
void scalar_loop(std::byte* const* operands, const int64_t* strides, int64_t count) {
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    for (int64_t i = 0; i < count; ++i) {
      reinterpret_cast<Out*>(operands[0])[i * strides[0]] = static_cast<Out>(Function()(
          reinterpret_cast<const In*>(operands[kIndex + 1])[i * strides[kIndex + 1]]...));
    }
  }
  (std::index_sequence_for<In...>());
}

/// The view itself if it has the type, and otherwise a converted copy.
View cast(Lowering& op, const View& x, DType to);

/// A constant of rank 0.
View scalar_view(Lowering& op, float value);

}  // namespace smalti::ops
