// Vector functions that Highway lacks, or has only in a slower form that covers more range.
#if defined(SMALTI_KERNELS_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SMALTI_KERNELS_MATH_INL_H
#undef SMALTI_KERNELS_MATH_INL_H
#else
#define SMALTI_KERNELS_MATH_INL_H
#endif

#include "kernels/activation.h"
#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {

/// To the nearest number of a grid.
class Rounding {
 public:
  /// It can clip first, at no cost.
  HWY_INLINE explicit Rounding(Grid grid, float low, float high) : Rounding(grid) {
    const Vec least = biased(splat(low));
    high_ = biased(splat(high));
    low_ = least;
  }
  HWY_INLINE explicit Rounding(Grid grid)
      : step_(splat(grid.step)),
        inverse_(splat(grid ? 1 / grid.step : 0)),
        level_0_(splat(kMagic - grid.zero)),
        low_(level_0_),
        high_(splat(kMagic + 255 - grid.zero)) {}

  HWY_INLINE Vec operator()(Vec x) const { return in_steps(x) * step_; }
  /// The same for numbers that need no clip.
  HWY_INLINE Vec unclipped(Vec x) const {
    return (hn::MulAdd(x, inverse_, splat(kMagic)) - splat(kMagic)) * step_;
  }
  /// Whether none of that grid's numbers do.
  HWY_INLINE bool spans(Grid grid) const {
    const Vec ends = hn::OddEven(splat(grid.low()), splat(grid.high()));
    return hn::AllTrue(kFloats, unclipped(ends) == (*this)(ends));
  }
  /// Counted from the grid's zero.
  HWY_INLINE Vec in_steps(Vec x) const { return biased(x) - splat(kMagic); }
  HWY_INLINE Ints level_of(Vec x) const {
    return hn::BitCast(kInts, biased(x)) - hn::BitCast(kInts, level_0_);
  }

 private:
  /// Floats near 1.5 * 2^23 have no fractions.
  static constexpr float kMagic = 12582912;

  HWY_INLINE Vec biased(Vec x) const {
    return clamp(hn::MulAdd(x, inverse_, splat(kMagic)), low_, high_);
  }

  Vec step_, inverse_, level_0_, low_, high_;
};

HWY_INLINE Vec leaky_relu(Vec x, Vec slope) { return hn::IfThenElse(x < splat(0), x * slope, x); }

/// What follows Activation::start.
HWY_INLINE Vec with_factor(const Activation& activation, Vec x, Vec factor) {
  return activation.is_prelu() ? leaky_relu(x, factor) : x * factor;
}

/// Horner's rule, with the constant term first.
template <class... Higher>
HWY_INLINE Vec polynomial(Vec x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(constant);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat(constant));
  }
}

/// x - n ln 2, in two parts of which the first is exact.
HWY_INLINE Vec less_ln2s(Vec x, Vec n) {
  return hn::MulAdd(n, splat(2.12194440e-4F), hn::MulAdd(n, splat(-0.693359375F), x));
}

/// e^x for x <= 89, within 2e-7 relative. It is 0 below -87.7, and infinite above 88.4.
HWY_INLINE Vec bounded_exp(Vec x) {
  x = at_least(splat(-88.0F), x);
  // Adding 1.5 * 2^23 rounds to a whole number and leaves it, with the exponent's bias, in the
  // lowest bits.
  const Vec magic = splat(12582912.0F + 127.0F);
  const Vec biased = hn::MulAdd(x, splat(1.44269504F), magic);
  const Vec rest = less_ln2s(x, biased - magic);
  const hn::RebindToUnsigned<decltype(kFloats)> bits;
  const Vec power = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(bits, biased)));
  return power * polynomial(rest, 1.0F, 0.999999707F, 0.499991492F, 0.166676366F, 0.0418979761F,
                            0.00829030621F);
}

/// 2^x for x <= 0, within 2e-7 relative.
HWY_INLINE Vec exp2_of_negative(Vec x) {
#if HWY_TARGET == HWY_AVX3
  const Vec rest = {_mm512_reduce_ps(x.raw, _MM_FROUND_TO_NEAREST_INT)};
  const auto times_power = [&](Vec y)
                               HWY_ATTR { return Vec{_mm512_scalef_ps(y.raw, (x - rest).raw)}; };
#else
  x = at_least(splat(-127.0F), x);
  const Vec magic = splat(12582912.0F + 127.0F);
  const Vec rest = x - ((x + magic) - magic);
  const auto times_power = [&](Vec y) HWY_ATTR {
    return y * hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kInts, x + magic)));
  };
#endif
  return times_power(polynomial(rest, 1.0F, 0.693147004F, 0.240222424F, 0.0555073395F,
                                0.00967152324F, 0.00132647133F));
}

/// numerator / (1 + e^-x)
HWY_INLINE Vec times_sigmoid(Vec numerator, Vec x) {
  return numerator / (splat(1.0F) + bounded_exp(at_most(splat(89.0F), hn::Neg(x))));
}

/// A minimax rational fit, within 4e-7 relative. Beyond its range tanh rounds to 1.
HWY_INLINE Vec tanh(Vec x) {
  const Vec square = x * x;
  const Vec above =
      polynomial(square, 1.0F, 0.13377501F, 0.00349129194F, 2.05341199e-05F, 1.32429032e-08F);
  const Vec below =
      polynomial(square, 1.0F, 0.467108212F, 0.0258609199F, 0.000327842357F, 7.73248066e-07F);
  const Vec magnitude = at_most(splat(1), hn::Abs(x) * above / below);
  return hn::CopySignToAbs(hn::IfThenElse(square > splat(81), splat(1), magnitude), x);
}

/// A minimax rational fit, within 4e-7. Beyond its range erf rounds to 1.
HWY_INLINE Vec erf(Vec x) {
  const Vec square = x * x;
  const Vec above = polynomial(square, 1.12837915F, 0.187899961F, 0.0524799956F, 0.0036740241F,
                               0.000285676341F, 2.10825627e-06F);
  const Vec below = polynomial(square, 1.0F, 0.499854879F, 0.113129886F, 0.0147850814F,
                               0.00114552251F, 3.87317519e-05F);
  return hn::IfThenElse(square > splat(3.85F * 3.85F), hn::CopySignToAbs(splat(1.0F), x),
                        x * above / below);
}

}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
