// The linear maps of Winograd's algorithm along one axis. Included once for each target.
#if defined(SMALTI_KERNELS_WINOGRAD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SMALTI_KERNELS_WINOGRAD_INL_H
#undef SMALTI_KERNELS_WINOGRAD_INL_H
#else
#define SMALTI_KERNELS_WINOGRAD_INL_H
#endif

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {

template <int kTile, int kStride = 1>
struct Transform;

/// Points 0, 1, -1 and infinity.
template <>
struct Transform<2> {
  static HWY_INLINE void filter(const Vec (&g)[3], Vec (&u)[4]) {
    u[0] = g[0];
    u[1] = splat(0.5F) * (g[0] + g[2] + g[1]);
    u[2] = splat(0.5F) * (g[0] + g[2] - g[1]);
    u[3] = g[2];
  }
  static HWY_INLINE void input(const Vec (&d)[4], Vec (&v)[4]) {
    v[0] = d[0] - d[2];
    v[1] = d[1] + d[2];
    v[2] = d[2] - d[1];
    v[3] = d[3] - d[1];
  }
  static HWY_INLINE void output(const Vec (&m)[4], Vec (&y)[2]) {
    y[0] = m[0] + m[1] + m[2];
    y[1] = m[1] - m[2] + m[3];
  }
};

/// Points 0, a, -a, b, -b and infinity, with b = 1 / a = sqrt(2). Their worst error is a fifth of
/// that of the textbook's 1 and 2.
template <>
struct Transform<4> {
  static constexpr float kA = 0.707106781F;
  static constexpr float kB = 1.41421356F;
  /// The factors that belong to the filter at +-a and +-b. They cost nothing in the output's map.
  static constexpr float kAtA = -2.0F / 3;
  static constexpr float kAtB = 1.0F / 6;

  static HWY_INLINE void filter(const Vec (&g)[3], Vec (&u)[6]) {
    const Vec even_a = hn::MulAdd(splat(0.5F), g[2], g[0]);
    const Vec even_b = hn::MulAdd(splat(2), g[2], g[0]);
    u[0] = g[0];
    u[1] = hn::MulAdd(splat(kA), g[1], even_a);
    u[2] = hn::NegMulAdd(splat(kA), g[1], even_a);
    u[3] = hn::MulAdd(splat(kB), g[1], even_b);
    u[4] = hn::NegMulAdd(splat(kB), g[1], even_b);
    u[5] = g[2];
  }
  static HWY_INLINE void input(const Vec (&d)[6], Vec (&v)[6]) {
    const Vec even_a = hn::NegMulAdd(splat(2), d[2], d[4]);
    const Vec odd_a = hn::NegMulAdd(splat(2), d[1], d[3]);
    const Vec even_b = hn::NegMulAdd(splat(0.5F), d[2], d[4]);
    const Vec odd_b = hn::NegMulAdd(splat(0.5F), d[1], d[3]);
    v[0] = hn::NegMulAdd(splat(2.5F), d[2], d[0] + d[4]);
    v[1] = hn::MulAdd(splat(kA), odd_a, even_a);
    v[2] = hn::NegMulAdd(splat(kA), odd_a, even_a);
    v[3] = hn::MulAdd(splat(kB), odd_b, even_b);
    v[4] = hn::NegMulAdd(splat(kB), odd_b, even_b);
    v[5] = hn::NegMulAdd(splat(2.5F), d[3], d[1] + d[5]);
  }
  static HWY_INLINE void output(const Vec (&m)[6], Vec (&y)[4]) {
    const Vec even_a = m[1] + m[2];
    const Vec odd_a = m[1] - m[2];
    const Vec even_b = m[3] + m[4];
    const Vec odd_b = m[3] - m[4];
    y[0] = hn::MulAdd(splat(kAtA), even_a, hn::MulAdd(splat(kAtB), even_b, m[0]));
    y[1] = hn::MulAdd(splat(kAtA * kA), odd_a, splat(kAtB * kB) * odd_b);
    y[2] = hn::MulAdd(splat(kAtA / 2), even_a, splat(kAtB * 2) * even_b);
    y[3] = hn::MulAdd(splat(kAtA * kA / 2), odd_a, hn::MulAdd(splat(kAtB * kB * 2), odd_b, m[5]));
  }
};

/// The even inputs meet two taps, which takes three products for two outputs. The odd ones meet the
/// middle tap, and go as they are into the first sum and the last.
template <>
struct Transform<2, 2> {
  static HWY_INLINE void filter(const Vec (&g)[3], Vec (&u)[5]) {
    u[0] = g[0];
    u[1] = g[1];
    u[2] = g[0] + g[2];
    u[3] = g[1];
    u[4] = g[2];
  }
  static HWY_INLINE void input(const Vec (&d)[5], Vec (&v)[5]) {
    v[0] = d[0] - d[2];
    v[1] = d[1];
    v[2] = d[2];
    v[3] = d[3];
    v[4] = d[4] - d[2];
  }
  static HWY_INLINE void output(const Vec (&m)[3], Vec (&y)[2]) {
    y[0] = m[0] + m[1];
    y[1] = m[2] + m[1];
  }
};

}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
