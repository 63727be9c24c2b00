#include "kernels/functions/loops.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/functions/loops.cc"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

/// Stores compute(x) for each vector. An element beyond `limit` gets exact(x) instead.
template <class Out, class In, class Compute, class Exact>
HWY_INLINE void map_within(float limit, void* y, const void* x, int64_t count,
                           const Compute& compute, const Exact& exact) {
  using Lanes = hn::ScalableTag<std::conditional_t<sizeof(In) == 8, double, float>>;
  constexpr hn::Rebind<In, Lanes> kIn;
  constexpr hn::Rebind<Out, Lanes> kOut;
  constexpr int64_t kWidth = hn::MaxLanes(Lanes());
  for_each_vector<kWidth>(count, [&](int64_t i, int64_t some) HWY_ATTR {
    const In* from = static_cast<const In*>(x) + i;
    Out* to = static_cast<Out*>(y) + i;
    const auto value = some == kWidth ? hn::LoadU(kIn, from) : load_pieces(kIn, from, some);
    some == kWidth ? hn::StoreU(compute(value), kOut, to)
                   : store_pieces(compute(value), kOut, to, some);
    if constexpr (!std::is_null_pointer_v<Exact>) {
      if (hn::AllTrue(kIn, hn::Abs(value) < hn::Set(kIn, limit))) return;
      for (int64_t j = 0; j < some; ++j) {
        if (!(std::abs(from[j]) < limit)) to[j] = exact(from[j]);
      }
    }
  });
}

/// A sine just beyond 1 would have no inverse.
HWY_INLINE Vec held(Vec sine) { return clamp(sine, splat(-1), splat(1)); }

HWY_INLINE Vec logarithm(Vec x) {
  return hn::IfThenElse(x > splat(0), hn::Log(kFloats, x),
                        hn::IfThenElse(x == splat(0), splat(-INFINITY), splat(NAN)));
}

template <Scalar kFunction>
HWY_FLATTEN void map_floats(void* y, const LoopInputs& x, int64_t count) {
  using enum Scalar;
  const auto compute = [](Vec value) HWY_ATTR {
    switch (kFunction) {
      case kFloor: return hn::CopySign(hn::Floor(value), value);
      case kCeil: return hn::CopySign(hn::Ceil(value), value);
      case kRound: return hn::CopySign(hn::Round(value), value);
      case kLog: return logarithm(value);
      case kSin: return hn::IfThenElse(value == splat(0), value, held(hn::Sin(kFloats, value)));
      case kCos: return held(hn::Cos(kFloats, value));
      case kAsin: return hn::Asin(kFloats, value);
      case kAcos: return hn::Acos(kFloats, value);
      default: return hn::Atan(kFloats, value);
    }
  };
  const float limit = kFunction == kSin || kFunction == kCos     ? 39000
                      : kFunction == kAsin || kFunction == kAcos ? 1
                                                                 : INFINITY;
  map_within<float, float>(limit, y, x[0], count, compute, ScalarFunction<kFunction>());
}

Loop vector_loop(Scalar function) {
  using enum Scalar;
  switch (function) {
    case kFloor: return map_floats<kFloor>;
    case kCeil: return map_floats<kCeil>;
    case kRound: return map_floats<kRound>;
    case kLog: return map_floats<kLog>;
    case kSin: return map_floats<kSin>;
    case kCos: return map_floats<kCos>;
    case kAsin: return map_floats<kAsin>;
    case kAcos: return map_floats<kAcos>;
    case kAtan: return map_floats<kAtan>;
    default: return nullptr;
  }
}

constexpr hn::Rebind<hwy::float16_t, decltype(kFloats)> kHalves;
constexpr hn::Rebind<uint16_t, decltype(kFloats)> kHalfBits;
/// Highway's stand-in neither rounds nor knows of infinity.
constexpr bool kConvertsHalves = HWY_TARGET != HWY_SSSE3;

HWY_FLATTEN void to_halves(void* y, const LoopInputs& x, int64_t count) {
  const auto compute = [](Vec value) HWY_ATTR {
    return hn::BitCast(kHalfBits, hn::DemoteTo(kHalves, value));
  };
  map_within<uint16_t, float>(0, y, x[0], count, compute, nullptr);
}

HWY_FLATTEN void from_halves(void* y, const LoopInputs& x, int64_t count) {
  const auto compute = [](hn::Vec<decltype(kHalfBits)> bits)
                           HWY_ATTR { return hn::PromoteTo(kFloats, hn::BitCast(kHalves, bits)); };
  map_within<float, uint16_t>(0, y, x[0], count, compute, nullptr);
}

Loop vector_loop_to_halves() { return kConvertsHalves ? to_halves : nullptr; }
Loop vector_loop_from_halves() { return kConvertsHalves ? from_halves : nullptr; }

constexpr hn::ScalableTag<double> kDoubles;

HWY_FLATTEN void exp_of_doubles(void* y, const LoopInputs& x, int64_t count) {
  map_within<double, double>(
      700, y, x[0], count, [](auto value) HWY_ATTR { return hn::Exp(kDoubles, value); },
      [](double value) { return std::exp(value); });
}

HWY_FLATTEN void tanh_of_doubles(void* y, const LoopInputs& x, int64_t count) {
  map_within<double, double>(
      INFINITY, y, x[0], count, [](auto value) HWY_ATTR { return hn::Tanh(kDoubles, value); },
      [](double value) { return std::tanh(value); });
}

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

Loop vector_loop(Scalar function) { return SMALTI_DISPATCH(vector_loop)(function); }
Loop vector_loop_to_halves() { return SMALTI_DISPATCH(vector_loop_to_halves)(); }
Loop vector_loop_from_halves() { return SMALTI_DISPATCH(vector_loop_from_halves)(); }

void exp_of_doubles(void* y, const LoopInputs& x, int64_t count) {
  SMALTI_DISPATCH(exp_of_doubles)(y, x, count);
}

void tanh_of_doubles(void* y, const LoopInputs& x, int64_t count) {
  SMALTI_DISPATCH(tanh_of_doubles)(y, x, count);
}

}  // namespace smalti::kernels
#endif
