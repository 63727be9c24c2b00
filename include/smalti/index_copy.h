// Replacing slices of an array by index, and the gradient of that.
//
//   result = old;  result[..., index[i], ...] = rows[..., i, ...]  along `axis`, for each i in turn
//
// The index is a vector of any integer type. A negative entry counts from the end, and of
// duplicates the last wins. Everything is checked first, so a call that throws changes nothing.
#pragma once

#include <cstdint>
#include <string_view>

#include "smalti/tensor.h"

namespace smalti {

Tensor index_copy(const Tensor& old, const Tensor& index, const Tensor& rows, int64_t axis = 0);

/// The same into `out`. If that is `old`, only the indexed slices are touched.
void index_copy(Tensor& out, const Tensor& old, const Tensor& index, const Tensor& rows,
                int64_t axis = 0);

/// Where one gradient goes. Without a tensor, it is skipped.
struct Gradient {
  Tensor* tensor = nullptr;
  /// Adds to what the tensor holds.
  bool accumulate = false;
};

/// Splits `grad`, the result's gradient, between `old` and `rows`. A slice that a later duplicate
/// overwrote gets zero. `of_old` may be `grad` itself.
void index_copy_backward(Gradient of_old, Gradient of_rows, const Tensor& grad, const Tensor& index,
                         int64_t axis = 0);

// The same on a device, which is named as for a model. The tensors stay in the host's memory.
void index_copy(Tensor& out, const Tensor& old, const Tensor& index, const Tensor& rows,
                int64_t axis, std::string_view device);
void index_copy_backward(Gradient of_old, Gradient of_rows, const Tensor& grad, const Tensor& index,
                         int64_t axis, std::string_view device);

}  // namespace smalti
