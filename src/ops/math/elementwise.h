// Steps that compute each output element from the same element of their inputs, which are
// broadcast to the output's shape.
#pragma once

#include <algorithm>

#include "kernels/arithmetic.h"
#include "ops/framework/lowering.h"

namespace smalti::ops {

/// Allocates the output in the layout of the largest input, so that none is lost or gained.
View elementwise_output(Lowering& op);

// In these two, an operand of the result's shape may hold levels. So may the result, but after
// arithmetic the activation must then only clip and round.

void emit_activation(Lowering& op, const kernels::Activation& activation, View x, const View& y);

/// `c` is for kMulAdd, and must have the shape and strides of `b`.
void emit_arithmetic(Lowering& op, kernels::Arithmetic arithmetic, View a, View b, const View& y,
                     const kernels::Activation& activation = {}, const View& c = {});

/// Works on `count` elements of an output and up to three inputs, each with its stride. For types
/// and operators that have no vector kernel.
using ScalarLoop = void (*)(std::byte* const* operands, const int64_t* strides, int64_t count);

void emit_scalar_loop(Lowering& op, const Work& work, ScalarLoop loop, const View& y, const View& a,
                      const View& b = {}, const View& c = {});

/// Empty unless F is one of the functions that a device shares.
template <class F>
Work work_of() {
  if constexpr (requires { F::kFunction; }) return work::Map{F::kFunction};
  return {};
}

/// The loop for y = Function()(inputs...).
template <class Function, class Out, class... In>
void scalar_loop(std::byte* const* operands, const int64_t* strides, int64_t count) {
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    int64_t i = 0;
    // The compiler vectorises blocks of a fixed size. To keep the build short, only for floats.
    if constexpr ((std::is_same_v<In, float> && ...)) {
      constexpr int kBlock = 16;
      const bool is_dense = strides[0] == 1 && ((strides[kIndex + 1] == 1) && ...);
      for (; is_dense && i + kBlock <= count; i += kBlock) {
        Out block[kBlock];
        for (int j = 0; j < kBlock; ++j)
          block[j] = static_cast<Out>(
              Function()(reinterpret_cast<const In*>(operands[kIndex + 1])[i + j]...));
        std::copy_n(block, kBlock, reinterpret_cast<Out*>(operands[0]) + i);
      }
    }
    for (; i < count; ++i) {
      reinterpret_cast<Out*>(operands[0])[i * strides[0]] = static_cast<Out>(Function()(
          reinterpret_cast<const In*>(operands[kIndex + 1])[i * strides[kIndex + 1]]...));
    }
  }
  (std::index_sequence_for<In...>());
}

/// The view itself if it has the type, and otherwise a converted copy.
View cast(Lowering& op, const View& x, DType to);

/// The view itself, unless it holds levels, and then a copy in floats.
View widened(Lowering& op, const View& x);

/// A constant of rank 0.
View scalar_view(Lowering& op, float value);

}  // namespace smalti::ops
