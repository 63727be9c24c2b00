#pragma once

#include "ops/framework/args.h"

namespace smalti::ops {

/// Of the internal operators Quantize and Dequantize. Signed bytes count their levels from -128.
inline kernels::Grid grid_of(const Args& args) {
  return {args.real("step", 0), args.real("zero", 0)};
}

}  // namespace smalti::ops
