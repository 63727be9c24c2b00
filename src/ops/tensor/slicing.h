// The parameters of Slice and Pad, which passes read too.
#pragma once

#include "ops/framework/args.h"

namespace smalti::ops {

struct AxisSlice {
  int64_t start = 0;
  int64_t step = 1;
  int64_t count = 0;
};

/// One for each axis of the input.
std::vector<AxisSlice> read_slice(const Args& args);

struct Padding {
  enum Mode : size_t { kConstant, kReflect, kEdge, kWrap };
  Mode mode = kConstant;
  /// One for each axis of the input. Negative amounts crop.
  Ints before;
  Ints after;
  /// One element of the input's type.
  Tensor value;
};

Padding read_padding(const Args& args);

}  // namespace smalti::ops
