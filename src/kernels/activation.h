// Functions of one float. A fused activation runs this same code, so fusing changes no bit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#include "kernels/quantization.h"

namespace smalti::kernels {

enum class Function : uint8_t {
  kIdentity,
  kClip,       // to [alpha, beta]
  kLeakyRelu,  // slope alpha
  kElu,        // scale alpha
  kSigmoid,
  kTanh,
  kSoftplus,
  kHardSigmoid,  // alpha * x + beta, clipped to [0, 1]
  kHardSwish,    // x times that
  kSilu,
  kMish,
  kGelu,
  kGeluTanh,
  kErf,
  kExp,
  kSqrt,
};

constexpr float kInfinity = std::numeric_limits<float>::infinity();

struct Activation {
  Function function = Function::kIdentity;
  float alpha = 0;
  float beta = 0;
  /// What a quantised model rounds to, on either side of the function.
  Grid before;
  Grid after;
  /// If set, a number for each column. They are the slopes of kLeakyRelu, and multiply the result
  /// of any function further down the list.
  const float* factors = nullptr;

  bool is_identity() const { return only_rounds() && !after; }
  bool only_rounds() const { return function == Function::kIdentity && !before; }
  /// Clips are applied in registers; all else follows while the result is in cache.
  bool is_clip() const { return function == Function::kClip && !before; }
  bool needs_own_pass() const { return after || !(only_rounds() || is_clip()); }
  /// What a kernel may round to in registers, after any clip. Then only `rest` is left.
  Grid first_grid() const { return only_rounds() || is_clip() ? after : before; }
  Activation rest() const {
    if (only_rounds() || is_clip()) return {};
    return {function, alpha, beta, {}, after, factors};
  }
  bool is_prelu() const { return function == Function::kLeakyRelu && factors != nullptr; }
  /// For a kernel that applies slopes in registers. Null if there are none, or a rounding is first.
  const float* take_slopes() {
    if (!is_prelu() || before) return nullptr;
    function = Function::kIdentity;
    return std::exchange(factors, nullptr);
  }
  /// All that comes before the factors and the last rounding.
  Activation start() const {
    return is_prelu() ? Activation{.after = before} : Activation{function, alpha, beta, before};
  }
  Activation from(int64_t column) const {
    return {function, alpha, beta, before, after, factors == nullptr ? nullptr : factors + column};
  }
  float low() const { return is_clip() ? alpha : -kInfinity; }
  float high() const { return is_clip() ? beta : kInfinity; }
};

/// A matrix, or the pixels of channels-last images: rows are contiguous and `stride` floats apart.
template <class T>
struct Rows {
  T* data = nullptr;
  int64_t stride = 0;

  constexpr T* row(int64_t index) const { return data + index * stride; }
  /// The part from this row and column on. Absent rows stay absent.
  Rows from(int64_t first_row, int64_t first_column) const {
    return {data == nullptr ? nullptr : row(first_row) + first_column, stride};
  }
  operator Rows<const T>() const { return {data, stride}; }
};

/// Rows of float32, of bfloat16, or of a grid's levels, which the size of an element tells apart.
template <class Float>
struct StoredRows {
  using Byte = std::conditional_t<std::is_const_v<Float>, const std::byte, std::byte>;
  using Void = std::conditional_t<std::is_const_v<Float>, const void, void>;

  StoredRows() = default;
  StoredRows(Byte* first, int64_t elements_apart, int64_t element_size)
      : data(first), stride(elements_apart), size(element_size) {}
  StoredRows(Float* first, int64_t floats_apart) : StoredRows(Rows<Float>{first, floats_apart}) {}
  template <class Other>
  StoredRows(Rows<Other> rows) : data(reinterpret_cast<Byte*>(rows.data)), stride(rows.stride) {}
  operator StoredRows<const float>() const { return {data, stride, size}; }

  Byte* row(int64_t index) const { return data + index * stride * size; }
  StoredRows from(int64_t first_row, int64_t first_column) const {
    return {data == nullptr ? nullptr : row(first_row) + first_column * size, stride, size};
  }
  constexpr Rows<Float> floats() const {
    return {static_cast<Float*>(static_cast<Void*>(data)), stride};
  }

  Byte* data = nullptr;
  int64_t stride = 0;
  int64_t size = sizeof(float);
};

/// What a product or convolution does before it stores: activation(sum + bias + residual).
struct Epilogue {
  const float* bias = nullptr;
  StoredRows<const float> residual;
  Activation activation;
  /// What sum and bias are rounded to, if there is a residual. Of the kernels in float32, only gemm
  /// and depthwise do that.
  Grid sums;

  Epilogue from(int64_t first_row, int64_t first_column) const {
    return {bias == nullptr ? nullptr : bias + first_column, residual.from(first_row, first_column),
            activation.from(first_column), sums};
  }
};

/// y = activation(x), where y may be x.
void activate(const Activation& activation, Rows<const float> x, Rows<float> y, int64_t rows,
              int64_t columns);

}  // namespace smalti::kernels
