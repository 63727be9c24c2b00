#pragma once

#include <cstddef>
#include <cstdint>

#include "smalti/tensor.h"

namespace smalti::ops {

/// In the order of ScatterND's reductions.
enum class Combination { kReplace, kAdd, kMul, kMax, kMin };

/// to[i] = to[i] combined with from[i]
using Combine = void (*)(std::byte* to, const std::byte* from, int64_t count);

Combine combine_for(DType dtype, Combination combination);

}  // namespace smalti::ops
