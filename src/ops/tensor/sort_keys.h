// Numbers of any type as integers in the same order, so that one sort serves all types.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "ops/framework/visit.h"

namespace smalti::ops {

/// NaN is the largest, and the two zeros are equal.
inline void make_sort_keys(DType dtype, const void* elements, int64_t count, uint64_t* keys) {
  constexpr uint64_t kTop = uint64_t{1} << 63;
  visit(dtype, [&]<class T>(T /*zero*/) {
    for (int64_t i = 0; i < count; ++i) {
      const T value = static_cast<const T*>(elements)[i];
      if constexpr (std::is_floating_point_v<T>) {
        const auto bits = std::bit_cast<uint64_t>(double{value} + 0.0);
        keys[i] = std::isnan(value) ? UINT64_MAX : bits ^ (-(bits >> 63) | kTop);
      } else {
        keys[i] = static_cast<uint64_t>(value) ^ (std::is_signed_v<T> ? kTop : 0);
      }
    }
  });
}

}  // namespace smalti::ops
