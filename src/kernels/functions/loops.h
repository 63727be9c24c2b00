// Functions of each element of dense arrays.
#pragma once

#include <array>
#include <utility>

#include "kernels/functions/scalar.h"

namespace smalti::kernels {

using LoopInputs = std::array<const void*, 3>;
/// The result overlaps no input.
using Loop = void (*)(void* y, const LoopInputs& x, int64_t count);

/// y = Function()(x...), as far in vectors as the compiler can make it. Once inlined, it would not
/// know that y stands apart.
template <class Function, class Out, class... In>
[[gnu::noinline, gnu::flatten]] void plain_loop(void* __restrict y, const LoopInputs& x,
                                                int64_t count) {
  const auto run = [&]<size_t... kIndex>(std::index_sequence<kIndex...> /*inputs*/) {
    const auto compute = [&](int64_t i) {
      static_cast<Out*>(y)[i] =
          static_cast<Out>(Function()(static_cast<const In*>(x[kIndex])[i]...));
    };
    // At -O2, GCC vectorises only a loop that leaves no remainder.
    const int64_t whole = count & -16;
    for (int64_t i = 0; i < whole; ++i) compute(i);
    for (int64_t i = whole; i < count; ++i) compute(i);
  };
  run(std::index_sequence_for<In...>());
}

// These are for float32, and are written in vectors. Each is null where it has no such loop.

/// Sine, cosine and the inverse functions are within four roundings of the exact result.
Loop vector_loop(Scalar function);
/// As `convert` does, to an integer of so many bytes.
Loop vector_loop_to_integers(size_t size);
Loop vector_loop_to_halves();
Loop vector_loop_from_halves();

}  // namespace smalti::kernels
