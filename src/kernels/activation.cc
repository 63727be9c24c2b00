#include "kernels/activation.h"

#include <array>
#include <utility>

#include "kernels/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/activation.cc"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

/// Within one rounding, over the whole range.
HWY_INLINE Vec exp(Vec x) {
#if HWY_TARGET == HWY_AVX3
  x = clamp(x, splat(-110), splat(100));
  const Vec n = hn::Round(x * splat(1.44269504F));
  const Vec series = polynomial(less_ln2s(x, n), 1.0F, 1.0F, 1.0F / 2, 1.0F / 6, 1.0F / 24,
                                1.0F / 120, 1.0F / 720, 1.0F / 5040);
  return {_mm512_scalef_ps(series.raw, n.raw)};
#else
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(kFloats, at_most(splat(100), x)));
#endif
}

HWY_INLINE Vec softplus(Vec x) {
  return at_least(splat(0), x) + hn::Log1p(kFloats, bounded_exp(hn::Neg(hn::Abs(x))));
}

template <Function kFunction>
HWY_INLINE Vec apply(Vec x, Vec alpha, Vec beta) {
  const Vec zero = splat(0);
  const Vec one = splat(1);
  switch (kFunction) {
    case Function::kIdentity: return x;
    case Function::kClip: return clamp(x, alpha, beta);
    case Function::kLeakyRelu: return leaky_relu(x, alpha);
    case Function::kElu: return hn::IfThenElse(x < zero, alpha * hn::Expm1(kFloats, x), x);
    case Function::kSigmoid: return times_sigmoid(one, x);
    case Function::kTanh: return tanh(x);
    case Function::kSoftplus: return softplus(x);
    case Function::kHardSigmoid: return clamp(hn::MulAdd(alpha, x, beta), zero, one);
    case Function::kHardSwish: return x * clamp(hn::MulAdd(alpha, x, beta), zero, one);
    case Function::kSilu: return times_sigmoid(x, x);
    case Function::kMish: {
      // tanh(log(1 + e)) = n / (n + 2), where n = e * (e + 2).
      const Vec e = bounded_exp(at_most(splat(20), x));
      const Vec n = e * (e + splat(2));
      return x * (n / (n + splat(2)));
    }
    case Function::kGelu: return splat(0.5F) * x * (one + erf(x * splat(0.707106781F)));
    case Function::kGeluTanh:
      return times_sigmoid(x, x * polynomial(x * x, 1.59576912F, 0.0713548163F));
    case Function::kErf: return erf(x);
    case Function::kExp: return exp(x);
    case Function::kSqrt: return hn::Sqrt(x);
  }
  return x;
}

template <class Compute>
HWY_INLINE void transform(Rows<const float> x, Rows<float> y, int64_t rows, int64_t columns,
                          const Compute& compute) {
  for (int64_t row = 0; row < rows; ++row) {
    const float* from = x.row(row);
    float* to = y.row(row);
    for_each_vector(columns, [&](int64_t i, int64_t count) HWY_ATTR {
      store_first(compute(load_first(from + i, count)), to + i, count);
    });
  }
}

/// With any other, a rounding would make the chain of instructions too long for the CPU to look
/// past.
constexpr bool is_short(Function function) {
  return function <= Function::kLeakyRelu || function == Function::kHardSigmoid ||
         function == Function::kHardSwish;
}

template <Function kFunction>
HWY_FLATTEN void activate_with(const Activation& activation, Rows<const float> x, Rows<float> y,
                               int64_t rows, int64_t columns) {
  const Vec alpha = splat(activation.alpha);
  const Vec beta = splat(activation.beta);
  const auto function = [&](Vec value) HWY_ATTR { return apply<kFunction>(value, alpha, beta); };
  if constexpr (is_short(kFunction)) {
    if (const Rounding rounded(activation.after); activation.after)
      return transform(x, y, rows, columns,
                       [&](Vec value) HWY_ATTR { return rounded(function(value)); });
  }
  transform(x, y, rows, columns, function);
}

template <size_t... kFunctions>
constexpr auto table_of(std::index_sequence<kFunctions...> /*all*/) {
  return std::array{&activate_with<static_cast<Function>(kFunctions)>...};
}

template <int64_t kColumns>
HWY_FLATTEN void round_columns(Grid grid, Rows<const float> x, Rows<float> y, int64_t rows,
                               int64_t columns) {
  transform(x, y, rows, kColumns > 0 ? kColumns : columns, Rounding(grid));
}

template <int... kColumns>
constexpr auto roundings_of(std::integer_sequence<int, kColumns...> /*all*/) {
  return std::array{&round_columns<kColumns>...};
}

/// The thin parts of a Concat would spend more time on branches than on rounding.
void round_to(Grid grid, Rows<const float> x, Rows<float> y, int64_t rows, int64_t columns) {
  static constexpr auto kThin = roundings_of(std::make_integer_sequence<int, 16>());
  kThin[columns < std::ssize(kThin) ? columns : 0](grid, x, y, rows, columns);
}

void run_passes(const Activation& activation, Rows<const float> x, Rows<float> y, int64_t rows,
                int64_t columns) {
  static constexpr auto kTable =
      table_of(std::make_index_sequence<static_cast<size_t>(Function::kSqrt) + 1>());
  if (activation.only_rounds() && activation.after)
    return round_to(activation.after, x, y, rows, columns);
  if (activation.before) round_to(activation.before, std::exchange(x, y), y, rows, columns);
  kTable[static_cast<size_t>(activation.function)](activation, x, y, rows, columns);
  if (activation.after && !is_short(activation.function))
    round_to(activation.after, y, y, rows, columns);
}

void activate(const Activation& activation, Rows<const float> x, Rows<float> y, int64_t rows,
              int64_t columns) {
  if (x.stride == columns && y.stride == columns) columns *= std::exchange(rows, 1);
  const bool is_light = is_short(activation.function) && !activation.before && x.data != y.data;
  if (rows == 1 || 2 * columns > kLanes || is_light)
    return run_passes(activation, x, y, rows, columns);
  // Short rows would leave most lanes empty, and each load would wait for the store before it.
  constexpr int64_t kRows = 64;
  float floats[kRows * kLanes];
  const Rows<float> packed = {floats, columns};
  for (int64_t first = 0; first < rows; first += kRows) {
    const int64_t count = std::min(kRows, rows - first);
    for (int64_t i = 0; i < count; ++i) store(load_first(x.row(first + i), columns), packed.row(i));
    run_passes(activation, packed, packed, 1, count * columns);
    for (int64_t i = 0; i < count; ++i) store_first(load(packed.row(i)), y.row(first + i), columns);
  }
}

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

void activate(const Activation& activation, Rows<const float> x, Rows<float> y, int64_t rows,
              int64_t columns) {
  if (activation.factors == nullptr)
    return SMALTI_DISPATCH(activate)(activation, x, y, rows, columns);
  if (const Activation start = activation.start(); !start.is_identity())
    activate(start, std::exchange(x, y), y, rows, columns);
  combine(activation.is_prelu() ? Arithmetic::kPrelu : Arithmetic::kMul, {x},
          {{activation.factors, 0}}, nullptr, {.after = activation.after}, y, rows, columns);
}

}  // namespace smalti::kernels
#endif
