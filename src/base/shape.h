// Checked arithmetic on shapes, which may come from a stranger's file.
#pragma once

#include <span>
#include <string>

#include "smalti/tensor.h"

namespace smalti {

/// Throws if a size is negative, or if the sizes other than zero multiply to more than 2^60.
int64_t element_count(std::span<const int64_t> shape);

/// Throws if the array would pass the limit on a tensor's bytes.
size_t checked_bytes(DType dtype, const Shape& shape);

/// Such as "[1,3,224,224]".
std::string to_string(std::span<const int64_t> shape);

}  // namespace smalti
