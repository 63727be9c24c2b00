// Elements whose type is known only when a kernel runs. All threads take the same branch.
#pragma once

#include "kernels/functions/scalar.h"
#include "ops/math/halves.h"
#include "smalti/tensor.h"

namespace smalti::cuda {

/// Calls `use` with a reference to the element. A float16 or a boolean comes as its bits.
template <class Use>
__device__ void with_element(void* array, DType dtype, int64_t index, Use use) {
  switch (dtype) {
    case DType::kBool:
    case DType::kUint8: return use(static_cast<uint8_t*>(array)[index]);
    case DType::kFloat16:
    case DType::kUint16: return use(static_cast<uint16_t*>(array)[index]);
    case DType::kUint32: return use(static_cast<uint32_t*>(array)[index]);
    case DType::kUint64: return use(static_cast<uint64_t*>(array)[index]);
    case DType::kInt8: return use(static_cast<int8_t*>(array)[index]);
    case DType::kInt16: return use(static_cast<int16_t*>(array)[index]);
    case DType::kInt32: return use(static_cast<int32_t*>(array)[index]);
    case DType::kInt64: return use(static_cast<int64_t*>(array)[index]);
    case DType::kFloat32: return use(static_cast<float*>(array)[index]);
    case DType::kFloat64: return use(static_cast<double*>(array)[index]);
  }
}

template <class T>
__device__ T load_as(void* array, DType dtype, int64_t index) {
  T value = 0;
  with_element(array, dtype, index, [&](auto element) { value = kernels::convert<T>(element); });
  return value;
}

/// Converts as Cast does.
template <class T>
__device__ void store_as(void* array, DType dtype, int64_t index, T value) {
  if (dtype == DType::kBool) {
    static_cast<uint8_t*>(array)[index] = value != 0;
  } else if (dtype == DType::kFloat16) {
    static_cast<uint16_t*>(array)[index] = ops::ToHalf()(static_cast<double>(value));
  } else {
    with_element(array, dtype, index, [&](auto& element) {
      element = kernels::convert<std::remove_reference_t<decltype(element)>>(value);
    });
  }
}

/// Picks among a kernel's forms for elements of 1, 2, 4 and 8 bytes.
template <class Kernel>
Kernel for_size(size_t bytes, Kernel one, Kernel two, Kernel four, Kernel eight) {
  return bytes == 1 ? one : bytes == 2 ? two : bytes == 4 ? four : eight;
}

}  // namespace smalti::cuda
