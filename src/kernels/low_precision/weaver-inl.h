// Finishes one tile in the midst of the next one's multiplications. Zen 5 converts, compares and
// rounds in units that those leave idle. The bits are those of finishing.cc.
#if HWY_TARGET == HWY_AVX3 && !defined(SMALTI_KERNELS_WEAVER_INL_H)
#define SMALTI_KERNELS_WEAVER_INL_H

#include "kernels/low_precision/finishing.h"
#include "kernels/low_precision/stored-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {

constexpr int64_t kWovenWidth = 4 * kLanes;

/// The multiplications leave only three registers free, so these are read again for each vector.
struct WeaverTerms {
  HWY_INLINE WeaverTerms(const Finish& how, const Sums& sums)
      : first_low(-how.first.zero),
        first_high(255 - how.first.zero),
        ratio(how.ratio),
        residual_scale(how.residual_scale),
        residual_shift(how.residual_shift),
        low(std::max(how.low, -how.result.zero)),
        zero(static_cast<int32_t>(how.result.zero)) {
    SMALTI_UNROLL
    for (int j = 0; j < 4; ++j) {
      const float* header = sums.header + j * kLanes;
      steps[j] = load(header) * splat(how.input.step * how.unit);
      bias[j] = how.bias ? load(how.bias + sums.column + j * kLanes) * splat(how.unit) : splat(0);
      totals[j] = nearest(load(header + kWovenWidth)) * nearest(splat(how.input.zero));
    }
  }

  Vec steps[4], bias[4];
  Ints totals[4];
  float first_low, first_high, ratio, residual_scale, residual_shift, low;
  int32_t zero;
};

/// Between two ReLUs, both grids start at zero, which saves a few loads.
template <bool kHasResidual, bool kBetweenRelus>
class Weaver {
 public:
  HWY_INLINE Weaver(const Finish& how, Sums& sums, const WeaverTerms& terms)
      : sums_(sums),
        terms_(terms),
        data_(sums.data),
        rows_(sums.rows),
        c_(how.c.from(sums.row, sums.column)),
        residual_(how.residual.from(sums.row, sums.column)),
        c_ahead_(sums.rows_ahead * c_.stride + sums.columns_ahead),
        residual_ahead_(sums.rows_ahead * residual_.stride + sums.columns_ahead) {}

  /// Leaves any other rows to the Finisher.
  HWY_INLINE ~Weaver() {
    sums_.data = data_;
    sums_.row += sums_.rows - rows_;
    sums_.rows = rows_;
  }

  HWY_INLINE int64_t rows() const { return rows_; }

  /// Does one of the next row's four vectors. They must be taken in order.
  HWY_INLINE void operator()(int j) {
    Ints sum = hn::BitCast(kInts, load(data_ + j * kLanes));
    if (!kBetweenRelus) sum -= terms_.totals[j];
    Vec x = hn::MulAdd(hn::ConvertTo(kFloats, sum), terms_.steps[j], terms_.bias[j]);
    if (kHasResidual) {
      if (j == 0) __builtin_prefetch(residual_.data + residual_ahead_);
      x = hn::Round(clamp(x, splat(terms_.first_low), splat(terms_.first_high)));
      const Vec addend = hn::MulAdd(load_stored<1>(residual_.data + j * kLanes, kLanes),
                                    splat(terms_.residual_scale), splat(terms_.residual_shift));
      x = hn::MulAdd(x, splat(terms_.ratio), addend);
    }
    if (j == 0) __builtin_prefetch(c_.data + c_ahead_);
    // A number beyond int32 becomes 2^31, which also narrows to 255.
    Ints level = nearest(at_least(splat(kBetweenRelus ? 0 : terms_.low), x));
    if (!kBetweenRelus) level += hn::Set(kInts, terms_.zero);
    _mm512_mask_cvtusepi32_storeu_epi8(c_.data + j * kLanes, 0xFFFF, level.raw);
    if (j < 3) return;
    data_ += kWovenWidth;
    c_.data += c_.stride;
    if (kHasResidual) residual_.data += residual_.stride;
    --rows_;
  }

 private:
  Sums& sums_;
  const WeaverTerms& terms_;
  float* data_;
  int64_t rows_;
  StoredRows<float> c_;
  StoredRows<const float> residual_;
  int64_t c_ahead_;
  int64_t residual_ahead_;
};

}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
