// ONNX's numbers for element types, which files use for tensors and Cast uses for its target.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "smalti/tensor.h"

namespace smalti::graph {

/// For Smalti's own types this is the name that dtype_named takes.
inline std::string element_type_name(int64_t code) {
  static constexpr std::array<std::string_view, 27> kNames = {
      "undefined",      "float32",  "uint8",        "int8",           "uint16",
      "int16",          "int32",    "int64",        "string",         "bool",
      "float16",        "float64",  "uint32",       "uint64",         "complex64",
      "complex128",     "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2",
      "float8e5m2fnuz", "uint4",    "int4",         "float4e2m1",     "float8e8m0",
      "uint2",          "int2"};
  return code >= 0 && code < std::ssize(kNames) ? std::string(kNames[code])
                                                : "number " + std::to_string(code);
}

}  // namespace smalti::graph
