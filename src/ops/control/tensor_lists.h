// Cutting tensors into lists and joining them again, for operators that run unplanned.
#pragma once

#include <span>

#include "base/arithmetic.h"
#include "smalti/tensor.h"

namespace smalti::ops {

/// A copy of a range along an axis.
Tensor slice_of(const Tensor& tensor, int axis, Range range);
/// A copy of one position, without that axis.
Tensor item_of(const Tensor& tensor, int axis, int64_t index);
/// A copy of these positions, which must be in range.
Tensor items_at(const Tensor& tensor, int axis, std::span<const int64_t> indices);
/// The same elements, in a shape of the same size.
Tensor reshaped(const Tensor& tensor, Shape shape);

/// Both need at least one tensor, and count a negative axis from the end of the result's.
Tensor concatenate(std::span<const Tensor> tensors, int64_t axis);
Tensor stack(std::span<const Tensor> tensors, int64_t axis);

}  // namespace smalti::ops
