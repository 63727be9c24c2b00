// Functions of each element of dense arrays.
#pragma once

#include <array>
#include <utility>

#include "kernels/functions/scalar.h"
#include "kernels/functions/vectorized.h"

namespace smalti::kernels {

using LoopInputs = std::array<const void*, 3>;
/// The result overlaps no input.
using Loop = void (*)(void* y, const LoopInputs& x, int64_t count);

/// y = Function()(x...), as far in vectors as the compiler can make it.
template <class Function, class Out, class... In>
void plain_loop(void* y, const LoopInputs& x, int64_t count) {
  const auto run = [&]<size_t... kIndex>(std::index_sequence<kIndex...> /*inputs*/) {
    vectorized(static_cast<Out*>(y), [x, count](Out* to) {
      for_each_index(count, [&](int64_t i) {
        to[i] = static_cast<Out>(Function()(static_cast<const In*>(x[kIndex])[i]...));
      });
    });
  };
  run(std::index_sequence_for<In...>());
}

// These are for float32, and are written in vectors. Each is null where it has no such loop.

/// The logarithm and the functions of angles are within four roundings of the exact result.
Loop vector_loop(Scalar function);
Loop vector_loop_to_halves();
Loop vector_loop_from_halves();

// For float64, within four roundings.

void exp_of_doubles(void* y, const LoopInputs& x, int64_t count);
void tanh_of_doubles(void* y, const LoopInputs& x, int64_t count);

}  // namespace smalti::kernels
