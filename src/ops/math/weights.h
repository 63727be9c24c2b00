// The second input of Conv, Gemm and MatMul, as passes leave it: perhaps of bytes, and perhaps with
// a factor for each channel.
#pragma once

#include "kernels/panels.h"
#include "ops/framework/lowering.h"

namespace smalti::ops {

/// The axis of the weights that runs over output channels.
inline size_t channel_axis(const Args& args) {
  return args.node().op == "Conv" || args.flag("transB") ? 0 : 1;
}

/// Of a fused input, or none.
inline std::span<const float> channel_values(const Args& args, size_t input) {
  return args.constant(input) ? args.tensor(input).values<float>() : std::span<const float>();
}

/// Gets floats in row-major order, which may be unaligned, and the factors or null.
using WeightPacker = std::function<void(const void* weights, const float* scale, float* packed)>;

/// Shares the panels of a matrix out among as many threads as pay.
class PackingShares {
 public:
  PackingShares(const Lowering& op, const kernels::Panels& layout, int64_t floats);
  void for_each(FunctionRef<void(Range panels)> pack) const;

 private:
  int64_t panels_;
  int64_t parts_;
};

/// As Lowering::packed_input. Bytes reach `pack` as whole numbers, less their zero points, and
/// floats with the factors of their input channels.
View packed_weights(Lowering& op, std::string_view key, int64_t floats, WeightPacker pack);

}  // namespace smalti::ops
