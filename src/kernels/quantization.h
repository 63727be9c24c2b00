// How products compute in less than float32: with bytes that stand for real numbers, or bfloat16.
#pragma once

#include <cstdint>

namespace smalti::kernels {

/// The 256 numbers step * (level - zero). It is absent if its step is 0.
struct Grid {
  float step = 0;
  float zero = 0;

  explicit operator bool() const { return step != 0; }
  bool operator==(const Grid&) const = default;
  float low() const { return -zero * step; }
  float high() const { return (255 - zero) * step; }
};

/// A product's weights: whole numbers, narrowest first, or bfloat16.
enum class WeightKind : uint8_t {
  /// Four products with bytes add up within 16 bits. That leaves about seven bits, and saves a
  /// sixth of the instructions on x86 without VNNI.
  kQuads,
  /// -64 to 64, so that two products do.
  kSevenBits,
  kBytes,
  /// Bytes less any zero point.
  kNineBits,
  kBfloat16,
};

/// What a product in low precision must know beyond one in float32.
struct Quantization {
  WeightKind weights = WeightKind::kQuads;
  /// Whether packing scales and rounds them, or they are whole numbers already.
  bool rounds_weights = false;
  /// For whole weights, what A is rounded to. If it is absent, each row gets the grid that just
  /// spans it.
  Grid input;
  /// For a residual that is stored as levels. A result's are those of its activation.
  Grid residual;
  /// Whether each image gets a grid, and not each row. A pixel is then rounded once for all the
  /// windows that read it.
  bool is_by_image = false;
  /// Only while weights are packed: each input channel's usual magnitude, about 1, or null.
  const float* typical_input = nullptr;

  bool is_bfloat16() const { return weights == WeightKind::kBfloat16; }
  bool is_by_row() const { return !is_bfloat16() && !input && !is_by_image; }
  const char* name() const { return is_bfloat16() ? "bfloat16" : "int8"; }
};

}  // namespace smalti::kernels
