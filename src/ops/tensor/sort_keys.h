// Numbers of any type as integers in the same order, so that one sort serves all types.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "kernels/functions/loops.h"
#include "ops/framework/visit.h"

namespace smalti::ops {

/// NaN is the largest, and the two zeros are equal.
struct SortKey {
  template <class T>
  uint64_t operator()(T value) const {
    constexpr uint64_t kTop = uint64_t{1} << 63;
    if constexpr (std::is_floating_point_v<T>) {
      const auto bits = std::bit_cast<uint64_t>(double{value} + 0.0);
      return std::isnan(double{value}) ? UINT64_MAX : bits ^ (-(bits >> 63) | kTop);
    } else {
      return static_cast<uint64_t>(value) ^ (std::is_signed_v<T> ? kTop : 0);
    }
  }
};

inline void make_sort_keys(DType dtype, const void* elements, int64_t count, uint64_t* keys) {
  visit(dtype, [&]<class T>(T /*zero*/) {
    kernels::plain_loop<SortKey, uint64_t, T>(keys, {elements}, count);
  });
}

}  // namespace smalti::ops
