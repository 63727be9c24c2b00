// How real numbers stand for bytes.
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

/// What a product's whole weights keep within, narrowest first.
enum class WeightRange : uint8_t {
  /// Float weights, which packing rounds so that four products with bytes add up within 16 bits.
  /// That leaves about seven bits, and saves a sixth of the instructions on x86 without VNNI.
  kQuads,
  /// -64 to 64, so that two products do.
  kSevenBits,
  kBytes,
  /// Bytes less any zero point.
  kNineBits,
};

/// What a product in integers must know beyond one in floats.
struct Quantization {
  WeightRange weights = WeightRange::kQuads;
  /// What A is rounded to. If it is absent, each row gets the grid that just spans it.
  Grid input;
  /// What the sums and their bias are rounded to, before the residual is added.
  Grid sums;
};

}  // namespace smalti::kernels
