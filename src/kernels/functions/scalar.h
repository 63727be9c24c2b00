// Functions of one or two numbers that are never fused, for the CPU and CUDA alike.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "base/host_device.h"

namespace smalti::kernels {

/// The type in which T's sums and products wrap around instead of being undefined.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

/// static_cast, but defined for reals that no integer can hold.
template <class To, class From>
SMALTI_HOST_DEVICE To convert(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    if (value >= From{0x1p63} && value < From{0x1p64}) {
      return static_cast<To>(static_cast<uint64_t>(value));
    }
    return static_cast<To>(
        value > From{-0x1p63} && value < From{0x1p63} ? static_cast<int64_t>(value) : INT64_MIN);
  } else {
    return static_cast<To>(value);
  }
}

template <class T>
SMALTI_HOST_DEVICE bool is_nan(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(x);
  return false;
}

template <class T>
constexpr T highest() {
  using Limits = std::numeric_limits<T>;
  return Limits::has_infinity ? Limits::infinity() : Limits::max();
}

template <class T>
constexpr T lowest() {
  return std::is_floating_point_v<T> ? -highest<T>() : std::numeric_limits<T>::lowest();
}

// clang-format off
enum class Scalar : uint8_t {
  kNeg, kAbs, kSign, kAdd, kSub, kMul, kMin, kMax,
  kEqual, kLess, kLessOrEqual, kGreater, kGreaterOrEqual, kNot, kAnd, kOr, kXor,
  // From here on, only of reals.
  kFloor, kCeil, kRound, kReciprocal, kLog, kPow, kIsNaN,
  kSin, kCos, kTan, kAsin, kAcos, kAtan, kSinh, kCosh, kAsinh, kAcosh, kAtanh,
  kEnd,
};
constexpr Scalar kFirstOfReals = Scalar::kFloor;

/// Those of one number ignore `b`.
template <Scalar kF>
struct ScalarFunction {
  static constexpr Scalar kFunction = kF;

  template <class T>
  SMALTI_HOST_DEVICE auto operator()(T a, [[maybe_unused]] T b = {}) const {
    using S = Scalar;
    using W = Wrapping<T>;
    if constexpr (kF == S::kNeg) return static_cast<T>(-W(a));
    else if constexpr (kF == S::kAbs && std::is_floating_point_v<T>) return std::abs(a);
    else if constexpr (kF == S::kAbs) return a > 0 ? a : static_cast<T>(-W(a));
    else if constexpr (kF == S::kSign) return a > 0 ? T{1} : a < T{0} ? static_cast<T>(-1) : static_cast<T>(a + 0);
    else if constexpr (kF == S::kAdd) return static_cast<T>(W(a) + W(b));
    else if constexpr (kF == S::kSub) return static_cast<T>(W(a) - W(b));
    else if constexpr (kF == S::kMul) return static_cast<T>(W(a) * W(b));
    else if constexpr (kF == S::kMin) return is_nan(b) || b < a ? b : a;
    else if constexpr (kF == S::kMax) return is_nan(b) || a < b ? b : a;
    else if constexpr (kF == S::kEqual) return a == b;
    else if constexpr (kF == S::kLess) return a < b;
    else if constexpr (kF == S::kLessOrEqual) return a <= b;
    else if constexpr (kF == S::kGreater) return a > b;
    else if constexpr (kF == S::kGreaterOrEqual) return a >= b;
    else if constexpr (kF == S::kNot) return a == 0;
    else if constexpr (kF == S::kAnd) return a != 0 && b != 0;
    else if constexpr (kF == S::kOr) return a != 0 || b != 0;
    else if constexpr (kF == S::kXor) return (a != 0) != (b != 0);
    else if constexpr (kF == S::kFloor) return std::floor(a);
    else if constexpr (kF == S::kCeil) return std::ceil(a);
    else if constexpr (kF == S::kRound) return std::rint(a);
    else if constexpr (kF == S::kReciprocal) return 1 / a;
    else if constexpr (kF == S::kLog) return std::log(a);
    else if constexpr (kF == S::kPow) return std::pow(a, b);
    else if constexpr (kF == S::kIsNaN) return is_nan(a);
    else if constexpr (kF == S::kSin) return std::sin(a);
    else if constexpr (kF == S::kCos) return std::cos(a);
    else if constexpr (kF == S::kTan) return std::tan(a);
    else if constexpr (kF == S::kAsin) return std::asin(a);
    else if constexpr (kF == S::kAcos) return std::acos(a);
    else if constexpr (kF == S::kAtan) return std::atan(a);
    else if constexpr (kF == S::kSinh) return std::sinh(a);
    else if constexpr (kF == S::kCosh) return std::cosh(a);
    else if constexpr (kF == S::kAsinh) return std::asinh(a);
    else if constexpr (kF == S::kAcosh) return std::acosh(a);
    else return std::atanh(a);
  }
};
// clang-format on

}  // namespace smalti::kernels
