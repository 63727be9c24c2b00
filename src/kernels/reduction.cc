#include "kernels/reduction.h"

#include "base/arithmetic.h"

#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/reduction.cc"
#include <hwy/foreach_target.h>

#include "kernels/low_precision/stored-inl.h"
#include "kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

constexpr int kPartials = 8;

template <class T>
HWY_INLINE T add_as_tree(const T (&partial)[kPartials]) {
  return ((partial[0] + partial[4]) + (partial[2] + partial[6])) +
         ((partial[1] + partial[5]) + (partial[3] + partial[7]));
}

template <bool kDeviations>
void sum_rows(Rows<const float> x, int64_t rows, int64_t columns, float divisor, float* sums,
              const float* means) {
  for (int64_t row = 0; row < rows; ++row) {
    const auto term = [from = x.row(row), mean = kDeviations ? means[row] : 0](int64_t i) {
      return kDeviations ? (from[i] - mean) * (from[i] - mean) : from[i];
    };
    if (columns < kPartials) {  // These stay in registers.
      float terms[kPartials];
      SMALTI_UNROLL
      for (int j = 0; j < kPartials; ++j) terms[j] = j < columns ? term(j) : 0;
      sums[row] = (0 + add_as_tree(terms)) / divisor;
      continue;
    }
    float partial[kPartials] = {};
    int64_t i = 0;
    for (; i + kPartials <= columns; i += kPartials) {
      for (int j = 0; j < kPartials; ++j) partial[j] += term(i + j);
    }
    for (int j = 0; i + j < columns; ++j) partial[j] += term(i + j);
    sums[row] = add_as_tree(partial) / divisor;
  }
}

template <bool kDeviations, bool kOfLevels>
void sum_columns(StoredRows<const float> x, int64_t rows, int64_t columns, float divisor,
                 float* sums, const float* means, Grid grid) {
  const auto term = [=](int64_t row, int64_t i, int64_t count) HWY_ATTR {
    const Vec value = kOfLevels ? load_levels(x.data + row * x.stride + i, grid, count)
                                : load_first(x.floats().row(row) + i, count);
    if (!kDeviations) return value;
    const Vec deviation = value - load_first(means + i, count);
    return deviation * deviation;
  };
  if (rows <= kPartials) {
    return for_each_vector(columns, [&](int64_t i, int64_t count) HWY_ATTR {
      Vec terms[kPartials];
      SMALTI_UNROLL
      for (int row = 0; row < kPartials; ++row)
        terms[row] = row < rows ? term(row, i, count) : splat(0);
      store_first((splat(0) + add_as_tree(terms)) / splat(divisor), sums + i, count);
    });
  }
  // Sweeps wide bands, so that the input is read nearly in order.
  constexpr int64_t kBandVectors = 256 / kLanes;
  for (int64_t band = 0; band < columns; band += kBandVectors * kLanes) {
    const int64_t width = std::min(kBandVectors * kLanes, columns - band);
    const int64_t vectors = ceil_div(width, kLanes);
    Vec partial[kBandVectors][kPartials];
    for (int64_t v = 0; v < vectors; ++v) std::fill_n(partial[v], kPartials, splat(0));
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t v = 0; v < vectors; ++v) {
        Vec& sum = partial[v][row % kPartials];
        sum = sum + term(row, band + v * kLanes, width - v * kLanes);
      }
    }
    for (int64_t v = 0; v < vectors; ++v) {
      store_first(add_as_tree(partial[v]) / splat(divisor), sums + band + v * kLanes,
                  width - v * kLanes);
    }
  }
}

auto row_summer(bool of_deviations) { return of_deviations ? sum_rows<true> : sum_rows<false>; }

auto column_summer(bool of_deviations, bool of_levels) {
  if (of_levels) return of_deviations ? sum_columns<true, true> : sum_columns<false, true>;
  return of_deviations ? sum_columns<true, false> : sum_columns<false, false>;
}

HWY_INLINE Vec first_or(Vec value, int64_t count, Vec others) {
  return count >= kLanes ? value : hn::IfThenElse(hn::FirstN(kFloats, count), value, others);
}

/// The least is the negative of the greatest negative.
class Greatest {
 public:
  HWY_INLINE explicit Greatest(bool is_max)
      : sign_(splat(is_max ? 0.0F : -0.0F)), most_(splat(-kInfinity)), nans_(splat(0)) {}

  HWY_INLINE void add(Vec x, int64_t count) {
    most_ = hn::Max(most_, first_or(hn::Xor(x, sign_), count, most_));
    nans_ = hn::Or(nans_, hn::VecFromMask(kFloats, hn::IsNaN(x)));
  }
  HWY_INLINE Vec by_lane() const { return hn::Or(hn::Xor(most_, sign_), nans_); }
  HWY_INLINE float of_all() const {
    if (!hn::AllFalse(kFloats, hn::IsNaN(nans_))) return NAN;
    return hn::GetLane(hn::Xor(hn::MaxOfLanes(kFloats, most_), sign_));
  }

 private:
  Vec sign_, most_, nans_;
};

void extreme_of_rows(bool is_max, Rows<const float> x, int64_t rows, int64_t columns, float* y) {
  for (int64_t row = 0; row < rows; ++row) {
    Greatest greatest(is_max);
    for_each_vector(columns, [&](int64_t i, int64_t count) HWY_ATTR {
      greatest.add(load_first(x.row(row) + i, count), count);
    });
    y[row] = greatest.of_all();
  }
}

void extreme_of_columns(bool is_max, Rows<const float> x, int64_t rows, int64_t columns, float* y) {
  for_each_vector(columns, [&](int64_t i, int64_t count) HWY_ATTR {
    Greatest greatest(is_max);
    for (int64_t row = 0; row < rows; ++row)
      greatest.add(load_first(x.row(row) + i, count), kLanes);
    store_first(greatest.by_lane(), y + i, count);
  });
}

/// Along one row, each step of a sum waits for the one before. So several rows go together.
template <int kRows>
struct RowsTogether {
  template <class Body>
  static HWY_INLINE void each(const Body& body) {
    SMALTI_UNROLL
    for (int row = 0; row < kRows; ++row) body(row);
  }

  template <class Body>
  static HWY_INLINE void sweep(int64_t columns, const Body& body) {
    for_each_vector(columns, [&](int64_t i, int64_t count) HWY_ATTR {
      each([&](int row) HWY_ATTR { body(row, i, count); });
    });
  }

  static HWY_FLATTEN void softmax(Rows<const float> x, Rows<float> y, int64_t columns, Vec scale) {
    Vec most[kRows];
    Vec sum[kRows];
    each([&](int row) HWY_ATTR { most[row] = splat(-kInfinity), sum[row] = splat(0); });
    sweep(columns, [&](int row, int64_t i, int64_t count) HWY_ATTR {
      most[row] = hn::Max(most[row], first_or(load_first(x.row(row) + i, count), count, most[row]));
    });
    each([&](int row) HWY_ATTR { most[row] = hn::MaxOfLanes(kFloats, most[row]) * scale; });
    sweep(columns, [&](int row, int64_t i, int64_t count) HWY_ATTR {
      const Vec below_most = load_first(x.row(row) + i, count) * scale - most[row];
      const Vec power = exp2_of_negative(below_most * splat(std::numbers::log2e_v<float>));
      store_first(power, y.row(row) + i, count);
      sum[row] += first_or(power, count, splat(0));
    });
    each([&](int row) HWY_ATTR { sum[row] = splat(1) / hn::SumOfLanes(kFloats, sum[row]); });
    sweep(columns, [&](int row, int64_t i, int64_t count) HWY_ATTR {
      store_first(load_first(y.row(row) + i, count) * sum[row], y.row(row) + i, count);
    });
  }

  static HWY_FLATTEN void layer_norm(Rows<const float> x, const float* scale, const float* bias,
                                     float epsilon, Rows<float> y, int64_t columns) {
    const Vec size = splat(static_cast<float>(columns));
    Vec mean[kRows];
    Vec spread[kRows];
    each([&](int row) HWY_ATTR { mean[row] = spread[row] = splat(0); });
    sweep(columns, [&](int row, int64_t i, int64_t count)
                       HWY_ATTR { mean[row] += load_first(x.row(row) + i, count); });
    each([&](int row) HWY_ATTR { mean[row] = hn::SumOfLanes(kFloats, mean[row]) / size; });
    sweep(columns, [&](int row, int64_t i, int64_t count) HWY_ATTR {
      const Vec deviation =
          first_or(load_first(x.row(row) + i, count) - mean[row], count, splat(0));
      spread[row] = hn::MulAdd(deviation, deviation, spread[row]);
    });
    each([&](int row) HWY_ATTR {
      spread[row] =
          splat(1) / hn::Sqrt(hn::SumOfLanes(kFloats, spread[row]) / size + splat(epsilon));
    });
    sweep(columns, [&](int row, int64_t i, int64_t count) HWY_ATTR {
      const Vec normal = (load_first(x.row(row) + i, count) - mean[row]) * spread[row];
      const Vec shift = bias != nullptr ? load_first(bias + i, count) : splat(0);
      store_first(hn::MulAdd(normal, load_first(scale + i, count), shift), y.row(row) + i, count);
    });
  }
};

void softmax(Rows<const float> x, Rows<float> y, int64_t rows, int64_t columns, float scale) {
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4)
    RowsTogether<4>::softmax(x.from(row, 0), y.from(row, 0), columns, splat(scale));
  for (; row < rows; ++row)
    RowsTogether<1>::softmax(x.from(row, 0), y.from(row, 0), columns, splat(scale));
}

void layer_norm(Rows<const float> x, const float* scale, const float* bias, float epsilon,
                Rows<float> y, int64_t rows, int64_t columns) {
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4)
    RowsTogether<4>::layer_norm(x.from(row, 0), scale, bias, epsilon, y.from(row, 0), columns);
  for (; row < rows; ++row)
    RowsTogether<1>::layer_norm(x.from(row, 0), scale, bias, epsilon, y.from(row, 0), columns);
}

void blend_rows(Rows<const float> x, const int64_t* indices, const float* weights, int64_t taps,
                float* y, int64_t columns) {
  int64_t i = 0;
  for (; i + kLanes <= columns; i += kLanes) {
    Vec sum = splat(0);
    for (int64_t tap = 0; tap < taps; ++tap) {
      sum = sum + splat(weights[tap]) * load(x.row(indices[tap]) + i);
    }
    store(sum, y + i);
  }
  for (; i < columns; ++i) {
    float sum = 0;
    for (int64_t tap = 0; tap < taps; ++tap) sum += weights[tap] * x.row(indices[tap])[i];
    y[i] = sum;
  }
}

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

void sum_rows(Rows<const float> x, int64_t rows, int64_t columns, float divisor, float* sums,
              const float* means) {
  SMALTI_DISPATCH(row_summer)(means != nullptr)(x, rows, columns, divisor, sums, means);
}

void sum_columns(StoredRows<const float> x, int64_t rows, int64_t columns, float divisor,
                 float* sums, const float* means, Grid grid) {
  const auto sum = SMALTI_DISPATCH(column_summer)(means != nullptr, static_cast<bool>(grid));
  sum(x, rows, columns, divisor, sums, means, grid);
}

void extreme_of_rows(bool is_max, Rows<const float> x, int64_t rows, int64_t columns, float* y) {
  SMALTI_DISPATCH(extreme_of_rows)(is_max, x, rows, columns, y);
}

void extreme_of_columns(bool is_max, Rows<const float> x, int64_t rows, int64_t columns, float* y) {
  SMALTI_DISPATCH(extreme_of_columns)(is_max, x, rows, columns, y);
}

void softmax(Rows<const float> x, Rows<float> y, int64_t rows, int64_t columns, float scale) {
  SMALTI_DISPATCH(softmax)(x, y, rows, columns, scale);
}

void layer_norm(Rows<const float> x, const float* scale, const float* bias, float epsilon,
                Rows<float> y, int64_t rows, int64_t columns) {
  SMALTI_DISPATCH(layer_norm)(x, scale, bias, epsilon, y, rows, columns);
}

void blend_rows(Rows<const float> x, const int64_t* indices, const float* weights, int64_t taps,
                float* y, int64_t columns) {
  SMALTI_DISPATCH(blend_rows)(x, indices, weights, taps, y, columns);
}

}  // namespace smalti::kernels
#endif
