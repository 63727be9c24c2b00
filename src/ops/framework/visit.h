#pragma once

#include "base/fail.h"
#include "kernels/functions/scalar.h"
#include "smalti/tensor.h"

namespace smalti::ops {

using kernels::convert;
using kernels::highest;
using kernels::lowest;
using kernels::Wrapping;

/// Calls `visitor` with a zero of the C++ type for `dtype`. Booleans come as uint8_t, since a
/// caller's bytes need not be 0 or 1.
template <class Visitor>
auto visit(DType dtype, Visitor visitor) {
  switch (dtype) {
    case DType::kBool:
    case DType::kUint8: return visitor(uint8_t{});
    case DType::kUint16: return visitor(uint16_t{});
    case DType::kUint32: return visitor(uint32_t{});
    case DType::kUint64: return visitor(uint64_t{});
    case DType::kInt8: return visitor(int8_t{});
    case DType::kInt16: return visitor(int16_t{});
    case DType::kInt32: return visitor(int32_t{});
    case DType::kInt64: return visitor(int64_t{});
    case DType::kFloat32: return visitor(float{});
    case DType::kFloat64: return visitor(double{});
    case DType::kFloat16: break;
  }
  fail<UnsupportedError>("arithmetic on {}", name_of(dtype));
}

/// The same for a type that is known to be real, which compiles two cases instead of ten.
template <class Visitor>
auto visit_real(DType dtype, Visitor visitor) {
  return dtype == DType::kFloat64 ? visitor(double{}) : visitor(float{});
}

/// The same for work on bits alone, with the unsigned integer of the type's size.
template <class Visitor>
auto visit_bits(DType dtype, Visitor visitor) {
  switch (size_of(dtype)) {
    case 1: return visitor(uint8_t{});
    case 2: return visitor(uint16_t{});
    case 4: return visitor(uint32_t{});
    default: return visitor(uint64_t{});
  }
}

}  // namespace smalti::ops
