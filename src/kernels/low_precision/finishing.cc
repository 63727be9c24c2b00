#include "kernels/low_precision/finishing.h"

#include <array>
#include <utility>

#include "base/os/processor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/low_precision/finishing.cc"
#include <hwy/foreach_target.h>

#include "kernels/low_precision/stored-inl.h"
#include "kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

/// For numbers below 2^22. Floats near 1.5 * 2^23 have no fractions.
HWY_INLINE Vec whole(Vec x) { return (x + splat(12582912)) - splat(12582912); }

HWY_INLINE Ints as_ints(Vec x) { return hn::BitCast(kInts, x); }

/// GCC unrolls a loop too late to keep an array in registers across branches.
template <int kCount, class Step>
HWY_INLINE void unrolled(const Step& step) {
  if constexpr (kCount > 1) unrolled<kCount - 1>(step);
  step(kCount - 1);
}

/// Some rows of a tile, in registers. Only the last vector of each may lie partly outside C.
template <int kRows, int kVectors>
struct Registers {
  /// Replaces each vector x by compute(x, row, place in the row).
  template <class Compute>
  HWY_INLINE void map(const Compute& compute) {
    unrolled<kRows * kVectors>(
        [&](int at) HWY_ATTR { y[at] = compute(y[at], at / kVectors, at % kVectors); });
  }

  HWY_INLINE int64_t count(int j) const { return j + 1 < kVectors ? kLanes : columns - j * kLanes; }

  HWY_INLINE Vec of_column(const float* row, int j) const {
    return load_first(row + j * kLanes, count(j));
  }

  /// A panel's part of a row is too short for the hardware to see a stream in it.
  template <int64_t kSize>
  static HWY_INLINE void prefetch(const std::byte* first, int64_t stride) {
    constexpr int64_t kLines = (kVectors * kLanes * kSize + 63) / 64;
    SMALTI_UNROLL
    for (int at = 0; at < kRows * kLines; ++at)
      __builtin_prefetch(first + at / kLines * stride * kSize + at % kLines * 64);
  }

  template <int64_t kSize>
  HWY_INLINE void add(const Finish& how, int64_t offset, int64_t ahead) {
    const std::byte* first = how.residual.data + offset * kSize;
    const int64_t stride = how.residual.stride;
    prefetch<kSize>(first + ahead * kSize, stride);
    map([&](Vec x, int i, int j) HWY_ATTR {
      const Vec addend = load_stored<kSize>(first + (i * stride + j * kLanes) * kSize, count(j));
      return hn::MulAdd(x, splat(how.ratio),
                        hn::MulAdd(addend, splat(how.residual_scale), splat(how.residual_shift)));
    });
  }

  /// Levels are counted from `zero`.
  template <int64_t kSize>
  HWY_INLINE void store_as(StoredRows<float> c, int64_t offset, int64_t ahead, Words zero) const {
    prefetch<kSize>(c.data + (offset + ahead) * kSize, c.stride);
    // Each store takes as many vectors of numbers as fill one of bytes.
    constexpr int kEach = 4 / kSize;
    constexpr int kStores = (kVectors + kEach - 1) / kEach;
    unrolled<kRows * kStores>([&](int index) HWY_ATTR {
      const int i = index / kStores;
      const int j = index % kStores * kEach;
      const auto at = [&](int k)
                          HWY_ATTR { return y[i * kVectors + (j + k < kVectors ? j + k : j)]; };
      const auto level = [&](int k) HWY_ATTR { return nearest(at(k)); };
      std::byte* to = c.data + (offset + i * c.stride + j * kLanes) * kSize;
      if (kSize == 4) return store_first(at(0), reinterpret_cast<float*>(to), count(j));
      store_bytes(kSize == 1 ? narrow_to_bytes(level(0), level(1), level(2), level(3), zero)
                             : narrow_to_bfloat16(at(0), at(1)),
                  to, j + kEach < kVectors ? kVectorBytes : kSize * (columns - j * kLanes));
    });
  }

  HWY_INLINE void store_in(const Finish& how, const Sums& sums, int64_t row, float zero) const {
    const int64_t offset = row * how.c.stride + sums.column;
    const int64_t ahead = sums.rows_ahead * how.c.stride + sums.columns_ahead;
    if (how.c.size == 1)
      return store_as<1>(how.c, offset, ahead, hn::Set(kWords, static_cast<int16_t>(zero)));
    if (HWY_TARGET == HWY_AVX3 && how.c.size == 2)
      return store_as<2>(how.c, offset, ahead, hn::Zero(kWords));
    store_as<4>(how.c, offset, ahead, hn::Zero(kWords));
  }

  int64_t columns;
  Vec y[kRows * kVectors];
};

/// Within 1e-4, which is far less than what rounding does to its input.
HWY_INLINE Vec quick_gelu(Vec x, const float* terms) {
  x = at_least(splat(-terms[0]), x);
  const Vec near = at_most(splat(terms[0]), x);
  const Vec square = near * near;
  Vec sum = splat(terms[8]);
  SMALTI_UNROLL
  for (int term = 7; term > 0; --term) sum = hn::MulAdd(sum, square, splat(terms[term]));
  return x * hn::MulAdd(near, sum, splat(0.5F));
}

/// The usual ones have code of their own. Floats and bfloat16 are made from rows' own grids.
enum class Case : uint8_t { kAny, kLevels, kSlopedLevels, kRoundedFloats, kFloat32, kBfloat16 };

/// Takes rows kRows at a time, so that each choice below is made once for many vectors.
template <int kRows, int kVectors, Case kCase>
HWY_NOINLINE HWY_FLATTEN void finish_rows(const Finish& given, Sums& left, int64_t rows) {
  using enum Case;
  constexpr int64_t kWidth = kVectors * kLanes;
  constexpr bool kGivesLevels = kCase == kLevels || kCase == kSlopedLevels;
  constexpr bool kIsOnGrids = kGivesLevels || kCase == kRoundedFloats;
  // Only AVX-512's masks take part of a vector at no cost.
  constexpr bool kIsWhole = kIsOnGrids ? kLanes < 16 : kCase != kAny;
  if (kIsWhole && left.columns < kWidth)
    return finish_rows<kRows, kVectors, kAny>(given, left, rows);
  // Stores cannot alias these copies, and what is known of them removes choices.
  Finish how = given;
  const Sums sums = left;
  if (kCase != kAny) {
    how.has_float_sums = false;
    if (kCase == kLevels) how.slopes = nullptr;
    how.is_by_row = !kIsOnGrids;
    how.c.size = how.residual.size = kGivesLevels ? 1 : kCase == kBfloat16 ? 2 : 4;
  }
  if (kIsOnGrids) how.gelu = nullptr;
  if (kCase >= kFloat32) {
    how.first = how.result = {};
    how.input.step = how.unit = how.ratio = how.residual_scale = 1;
    how.residual_shift = 0;
  }
  constexpr bool kRounds = kCase == kRoundedFloats;
  const bool has_rest = kCase == kAny && !given.rest.is_identity();
  const bool centres = kIsOnGrids || (!how.is_by_row && how.input.zero != 0);
  Registers<kRows, kVectors> some = {kIsWhole ? kWidth : sums.columns};
  Vec steps[kVectors];
  Vec totals[kVectors];
  Vec bias[kVectors];
  SMALTI_UNROLL
  for (int j = 0; j < kVectors; ++j) {
    steps[j] = load(sums.header + j * kLanes) * splat(how.input.step * how.unit);
    totals[j] = load(sums.header + kWidth + j * kLanes);
    // With one grid, these become whole numbers: what each sum would be for a row of zeros.
    if (centres)
      totals[j] = hn::BitCast(kFloats, nearest(totals[j]) * nearest(splat(how.input.zero)));
    bias[j] = how.bias ? some.of_column(how.bias + sums.column, j) * splat(how.unit) : splat(0);
  }

  const int64_t end = rows / kRows * kRows;
  for (int64_t first = 0; first < end; first += kRows) {
    float* data = sums.data + first * kWidth;
    some.map([&](Vec, int i, int j) HWY_ATTR { return load(data + i * kWidth + j * kLanes); });
    if (centres)
      some.map([&](Vec x, int, int j)
                   HWY_ATTR { return hn::BitCast(kFloats, as_ints(x) - as_ints(totals[j])); });
    if (!how.has_float_sums)
      some.map([&](Vec x, int, int) HWY_ATTR { return hn::ConvertTo(kFloats, as_ints(x)); });
    if (how.is_by_row) {
      some.map([&, grids = sums.grids + first](Vec x, int i, int j) HWY_ATTR {
        return hn::NegMulAdd(totals[j],
                             splat(HWY_ARCH_X86 ? grids[i].zero : grids[i].zero + how.input.zero),
                             x) *
               splat(grids[i].step);
      });
    }
    some.map([&](Vec x, int, int j) HWY_ATTR { return hn::MulAdd(x, steps[j], bias[j]); });
    if (how.first) {
      some.map([&](Vec x, int, int) HWY_ATTR {
        return whole(clamp(x, splat(-how.first.zero), splat(255 - how.first.zero)));
      });
    }
    if (how.residual.data != nullptr) {
      const int64_t offset = (sums.row + first) * how.residual.stride + sums.column;
      const int64_t ahead = sums.rows_ahead * how.residual.stride + sums.columns_ahead;
      if (how.residual.size == 1) {
        some.template add<1>(how, offset, ahead);
      } else if (HWY_TARGET == HWY_AVX3 && how.residual.size == 2) {
        some.template add<2>(how, offset, ahead);
      } else {
        some.template add<4>(how, offset, ahead);
      }
    } else if (how.first) {
      some.map([&](Vec x, int, int) HWY_ATTR { return x * splat(how.ratio); });
    }
    if (kCase == kSlopedLevels || how.slopes != nullptr)
      some.map([&](Vec x, int, int j)
                   HWY_ATTR { return leaky_relu(x, some.of_column(how.slopes + sums.column, j)); });
    if (kRounds || how.low != -kInfinity)
      some.map([&](Vec x, int, int) HWY_ATTR { return at_least(splat(how.low), x); });
    if (kRounds || how.high != kInfinity)
      some.map([&](Vec x, int, int) HWY_ATTR { return at_most(splat(how.high), x); });
    if (how.gelu != nullptr)
      some.map([&](Vec x, int, int) HWY_ATTR { return quick_gelu(x, how.gelu); });
    if (kRounds || (how.result && (has_rest || how.c.size != 1)))
      some.map([&](Vec x, int, int) HWY_ATTR { return whole(x) * splat(how.result.step); });
    if (has_rest) {
      some.map([&](Vec x, int i, int j)
                   HWY_ATTR { return store(x, data + i * kWidth + j * kLanes), x; });
    } else {
      some.store_in(how, sums, sums.row + first, how.result.zero);
    }
  }

  const Rows<float> kept = {sums.data, kWidth};
  if (kRounds ? !given.rest.is_identity() : has_rest && how.c.size == 4) {
    const Rows<float> c = how.c.floats().from(sums.row, sums.column);
    activate(given.rest.from(sums.column), kRounds ? c : kept, c, end, sums.columns);
  } else if (has_rest) {
    const Activation rest = given.rest;
    activate(rest.start(), kept, kept, end, kWidth);
    const Rounding rounded(rest.after);
    for (int64_t first = 0; first < end; first += kRows) {
      some.map([&](Vec, int i, int j) HWY_ATTR { return load(kept.row(first + i) + j * kLanes); });
      if (rest.factors != nullptr)
        some.map([&](Vec x, int, int j) HWY_ATTR {
          return with_factor(rest, x, some.of_column(rest.factors + sums.column, j));
        });
      if (how.c.size == 1) some.map([&](Vec x, int, int) HWY_ATTR { return rounded.in_steps(x); });
      some.store_in(how, sums, sums.row + first, rest.after.zero);
    }
  }

  left.data += end * kWidth;
  left.grids += end;
  left.row += end;
  left.rows -= end;
  if constexpr (kRows > 1) {
    if (end < rows) finish_rows<1, kVectors, kCase>(given, left, rows - end);
  }
}

/// Rows with their own grids have that code only for the usual width of a panel.
constexpr Case case_for(int vectors, Case usual) {
  return usual < Case::kFloat32 || vectors == kRegisters / 8 ? usual : Case::kAny;
}
constexpr int kWidest = kRegisters == 32 ? 4 : 3;

template <Case kCase>
constexpr Finisher::Function kFinishers[] = {
    finish_rows<8, 1, case_for(1, kCase)>, finish_rows<4, 2, case_for(2, kCase)>,
    finish_rows<2, 3, case_for(3, kCase)>, finish_rows<2, kWidest, case_for(kWidest, kCase)>};

const Finisher::Function* finishing_functions(const Finish& how) {
  using enum Case;
  if (how.is_between_levels())
    return how.slopes != nullptr ? kFinishers<kSlopedLevels> : kFinishers<kLevels>;
  if (how.gives_rounded_floats()) return kFinishers<kRoundedFloats>;
  if (!how.is_by_row || how.first || how.result || !how.is_plain() || how.c.size == 1)
    return kFinishers<kAny>;
  if constexpr (HWY_TARGET == HWY_AVX3) {
    if (how.c.size == 2) return kFinishers<kBfloat16>;
  }
  return kFinishers<kFloat32>;
}

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {
namespace {

// Minimax fits of GELU(x) / x as 1/2 + x P(x^2): the x at which that is 1, and then P's terms.
constexpr std::array kGeluTerms = {
    4.25F,           0.398585528F,     -0.0656378344F, 0.00933315326F,  -0.00095569744F,
    6.72227397e-05F, -3.04424225e-06F, 7.9147604e-08F, -8.91876351e-10F};
constexpr std::array kGeluTanhTerms = {4.0F,
                                       0.398666054F,
                                       -0.0661048815F,
                                       0.00963235833F,
                                       -0.00103274139F,
                                       7.74183281e-05F,
                                       -3.77881338e-06F,
                                       1.0653968e-07F,
                                       -1.30577582e-09F};

bool is_weavable(const Finish& how) {
  static const bool pays = has_feature(Feature::kSeparateAdders);
  const bool has_residual = how.residual.data != nullptr;
  return pays && how.is_between_levels() && how.slopes == nullptr &&
         how.high > 254.5F - how.result.zero && static_cast<bool>(how.first) == has_residual;
}

}  // namespace

Finish::Finish(const Gemm& product, const Quantization& quantization, const Tile& tile)
    : bias(product.epilogue.bias),
      residual(product.epilogue.residual),
      c(product.c),
      has_float_sums(quantization.is_bfloat16()),
      is_by_row(quantization.is_by_row()),
      input(has_float_sums || is_by_row ? Grid{1, 0} : quantization.input),
      first(product.epilogue.sums),
      rest(product.epilogue.activation) {
  using enum Function;
  if (tile.levels == Levels::kLess128) input.zero -= 128;
  if ((rest.function == kGelu || rest.function == kGeluTanh) && !rest.before && !rest.after)
    gelu = (std::exchange(rest.function, kIdentity) == kGelu ? kGeluTerms : kGeluTanhTerms).data();
  const bool is_straight = rest.function <= kClip || rest.is_prelu();
  if (is_straight && residual.data == nullptr && !first) first = std::exchange(rest.before, {});
  slopes = rest.take_slopes();
  const bool only_clips = rest.function <= kClip;
  low = rest.low();
  high = rest.high();
  result =
      only_clips && !rest.before ? std::exchange(rest, {}).after : std::exchange(rest.before, {});

  const float result_unit = result ? 1 / result.step : 1;
  unit = first ? 1 / first.step : result_unit;
  ratio = first ? first.step * result_unit : 1;
  const Grid stored = residual.size == 1 ? quantization.residual : Grid{1, 0};
  residual_scale = stored.step * result_unit;
  residual_shift = -stored.zero * residual_scale;
  if (!result) return;
  low = std::clamp(low * result_unit, -result.zero, 255 - result.zero);
  high = std::clamp(high * result_unit, -result.zero, 255 - result.zero);
  // Narrowing holds levels to 0 anyway.
  if (c.size == 1 && rest.is_identity() && low == -result.zero) low = -kInfinity;
}

Finisher::Finisher(const Gemm& product, const Quantization& quantization, const Tile& tile,
                   int64_t width, int64_t pitch)
    : finish_(product, quantization, tile),
      functions_(SMALTI_DISPATCH(finishing_functions)(finish_)),
      is_weavable_(is_weavable(finish_)),
      width_(width),
      pitch_(pitch) {}

}  // namespace smalti::kernels
#endif
