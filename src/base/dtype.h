// The one table of element types.
#pragma once

#include <array>

#include "smalti/tensor.h"

namespace smalti {

enum class NumberKind { kBool, kSigned, kUnsigned, kReal };

struct DTypeFacts {
  DType dtype;
  std::string_view name;
  size_t size;
  NumberKind kind;
};

/// Each lies at its own number.
constexpr auto kDTypeFacts = std::to_array<DTypeFacts>({
    {DType::kBool, "bool", 1, NumberKind::kBool},
    {DType::kInt8, "int8", 1, NumberKind::kSigned},
    {DType::kInt16, "int16", 2, NumberKind::kSigned},
    {DType::kInt32, "int32", 4, NumberKind::kSigned},
    {DType::kInt64, "int64", 8, NumberKind::kSigned},
    {DType::kUint8, "uint8", 1, NumberKind::kUnsigned},
    {DType::kUint16, "uint16", 2, NumberKind::kUnsigned},
    {DType::kUint32, "uint32", 4, NumberKind::kUnsigned},
    {DType::kUint64, "uint64", 8, NumberKind::kUnsigned},
    {DType::kFloat16, "float16", 2, NumberKind::kReal},
    {DType::kFloat32, "float32", 4, NumberKind::kReal},
    {DType::kFloat64, "float64", 8, NumberKind::kReal},
});

constexpr const DTypeFacts& facts_of(DType dtype) {
  return kDTypeFacts[static_cast<size_t>(dtype)];
}
constexpr bool is_real(DType dtype) { return facts_of(dtype).kind == NumberKind::kReal; }
constexpr bool is_integer(DType dtype) { return dtype != DType::kBool && !is_real(dtype); }

}  // namespace smalti
