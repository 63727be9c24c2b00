// Tensors to and from Python's arrays.
#pragma once

#include <nanobind/nanobind.h>

#include "smalti/tensor.h"

namespace smalti::bindings {

namespace nb = nanobind;

/// A NumPy array that shares the tensor's elements and keeps them alive.
nb::object to_numpy(Tensor tensor);

/// Shares a dense, aligned array's elements, and copies those of any other array or nested list.
Tensor to_tensor(nb::handle array);

}  // namespace smalti::bindings
