// What every function of smalti.h does at the edge: errors become statuses, and structs tensors.
#pragma once

#include <vector>

#include "base/function_ref.h"
#include "capi/arguments.h"
#include "smalti/smalti.h"
#include "smalti/tensor.h"

namespace smalti::capi {

/// Lets no exception out, and keeps its message for smalti_last_error.
smalti_status guarded(FunctionRef<void()> work) noexcept;

Shape shape_of(const smalti_tensor& tensor);

/// Shares the elements.
Tensor borrowed(const smalti_tensor* tensor, std::string_view name);

}  // namespace smalti::capi
