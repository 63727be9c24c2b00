#include "kernels/low_precision/attention_weights.h"

#include <numbers>

#include "base/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/low_precision/attention_weights.cc"
#include <hwy/foreach_target.h>

#include "kernels/low_precision/stored-inl.h"
#include "kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3

/// Within 8e-5 relative, a fiftieth of what rounding then does.
HWY_INLINE Vec quick_exp2(Vec x) {
  const Vec fraction = {_mm512_reduce_ps(x.raw, _MM_FROUND_TO_NEG_INF)};
  const Vec power = polynomial(fraction, 0.99992522F, 0.69583354F, 0.22606716F, 0.078024523F);
  return {_mm512_scalef_ps(power.raw, x.raw)};
}

/// Several rows go together, as each step of a sum waits for the one before.
template <int kRows>
HWY_INLINE void weigh(Rows<float> scores, int64_t width, Vec to_base_two) {
  const auto sweep = [&](int64_t step, const auto& body) HWY_ATTR {
    for (int64_t i = 0; i < width; i += step) {
      SMALTI_UNROLL
      for (int row = 0; row < kRows; ++row) body(row, i, scores.row(row) + i);
    }
  };
  Vec most[kRows];
  Vec sum[kRows];
  SMALTI_UNROLL
  for (int row = 0; row < kRows; ++row) most[row] = splat(-kInfinity), sum[row] = splat(0);
  sweep(kLanes,
        [&](int row, int64_t, float* at) HWY_ATTR { most[row] = hn::Max(most[row], load(at)); });
  SMALTI_UNROLL
  for (Vec& one : most) one = hn::MaxOfLanes(kFloats, one);
  sweep(kLanes, [&](int row, int64_t, float* at) HWY_ATTR {
    const Vec power = quick_exp2((load(at) - most[row]) * to_base_two);
    store(power, at);
    sum[row] += power;
  });
  SMALTI_UNROLL
  for (Vec& one : sum) one = splat(1) / hn::SumOfLanes(kFloats, one);
  sweep(2 * kLanes, [&](int row, int64_t i, float* at) HWY_ATTR {
    const Vec second = load(i + kLanes < width ? at + kLanes : at);
    store(hn::BitCast(kFloats, narrow_to_bfloat16(load(at) * sum[row], second * sum[row])),
          at - i / 2);
  });
}

void weights_in_bfloat16(Rows<float> scores, int64_t rows, int64_t columns, float scale) {
  const int64_t width = round_up(columns, kLanes);
  const auto is_score = hn::FirstN(kFloats, columns - (width - kLanes));
  for (int64_t row = 0; row < rows; ++row) {
    float* last = scores.row(row) + width - kLanes;
    store(hn::IfThenElse(is_score, load(last), splat(-kInfinity)), last);
  }
  const Vec to_base_two = splat(scale * std::numbers::log2e_v<float>);
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4) weigh<4>(scores.from(row, 0), width, to_base_two);
  for (; row < rows; ++row) weigh<1>(scores.from(row, 0), width, to_base_two);
}

#else
void weights_in_bfloat16(Rows<float> /*scores*/, int64_t /*rows*/, int64_t /*columns*/,
                         float /*scale*/) {}
#endif

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

void weights_in_bfloat16(Rows<float> scores, int64_t rows, int64_t columns, float scale) {
  SMALTI_DISPATCH(weights_in_bfloat16)(scores, rows, columns, scale);
}

}  // namespace smalti::kernels
#endif
