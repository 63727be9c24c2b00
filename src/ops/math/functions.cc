// Plain functions of one element, which have no vector kernel.
#include <cmath>

#include "ops/framework/families.h"
#include "ops/framework/visit.h"
#include "ops/math/elementwise.h"

namespace smalti::ops {
namespace {

template <class F>
constexpr bool kIsPredicate = std::is_same_v<decltype(F()(0.0)), bool>;

template <class F, bool kRealOnly>
void lower_function(Lowering& op) {
  const auto loop_for = []<class T>(T /*zero*/) -> ScalarLoop {
    return scalar_loop<F, std::conditional_t<kIsPredicate<F>, uint8_t, T>, T>;
  };
  ScalarLoop loop = nullptr;
  if constexpr (kRealOnly) {
    loop = visit_real(op.dtype(0), loop_for);
  } else {
    loop = visit(op.dtype(0), loop_for);
  }
  emit_scalar_loop(op, loop, elementwise_output(op), op.input(0));
}

template <bool kRealOnly = true, class F>
Operator function(std::string_view name, F /*function*/) {
  return {.name = name,
          .types = kRealOnly ? kReal : kNumeric,
          .check = kIsPredicate<F> ? always<DType::kBool> : nullptr,
          .is_elementwise = true,
          .infer = same_shape,
          .lower = lower_function<F, kRealOnly>};
}

constexpr auto kNegate = []<class T>(T x) { return static_cast<T>(-static_cast<Wrapping<T>>(x)); };

void lower_is_inf(Lowering& op) {
  using Matches = decltype([](auto x, uint8_t negative, uint8_t positive) {
    return std::isinf(x) && (x < 0 ? negative : positive) != 0;
  });
  const auto flag = [&](std::string_view name) {
    const bool value = op.flag(name, true);
    return op.constant_view(Tensor(DType::kBool, {}, &value).clone());
  };
  const ScalarLoop loop = visit_real(op.dtype(0), []<class T>(T /*zero*/) -> ScalarLoop {
    return scalar_loop<Matches, uint8_t, T, uint8_t, uint8_t>;
  });
  emit_scalar_loop(op, loop, elementwise_output(op), op.input(0), flag("detect_negative"),
                   flag("detect_positive"));
}

void lower_not(Lowering& op) {
  using IsZero = decltype([](uint8_t x) { return x == 0; });
  const ScalarLoop loop = op.dtype(0) == DType::kBool
                              ? scalar_loop<IsZero, uint8_t, uint8_t>
                              : visit_bits(op.dtype(0), []<class T>(T /*zero*/) -> ScalarLoop {
                                  return scalar_loop<std::bit_not<>, T, T>;
                                });
  emit_scalar_loop(op, loop, elementwise_output(op), op.input(0));
}

}  // namespace

Family functions() {
  return {
      function<false>("Neg", kNegate),
      function<false>("Abs",
                      []<class T>(T x) {
                        if constexpr (std::is_floating_point_v<T>) return std::abs(x);
                        return x < 0 ? kNegate(x) : x;
                      }),
      function<false>(
          "Sign",
          []<class T>(T x) { return std::isnan(x) ? x : static_cast<T>((x > 0) - (x < T{0})); }),
      function("Floor", [](auto x) { return std::floor(x); }),
      function("Ceil", [](auto x) { return std::ceil(x); }),
      function("Round", [](auto x) { return std::rint(x); }),
      function("Reciprocal", [](auto x) { return 1 / x; }),
      function("Log", [](auto x) { return std::log(x); }),
      function("Sin", [](auto x) { return std::sin(x); }),
      function("Cos", [](auto x) { return std::cos(x); }),
      function("Tan", [](auto x) { return std::tan(x); }),
      function("Asin", [](auto x) { return std::asin(x); }),
      function("Acos", [](auto x) { return std::acos(x); }),
      function("Atan", [](auto x) { return std::atan(x); }),
      function("Sinh", [](auto x) { return std::sinh(x); }),
      function("Cosh", [](auto x) { return std::cosh(x); }),
      function("Asinh", [](auto x) { return std::asinh(x); }),
      function("Acosh", [](auto x) { return std::acosh(x); }),
      function("Atanh", [](auto x) { return std::atanh(x); }),
      function("IsNaN", [](auto x) -> bool { return std::isnan(x); }),
      {.name = "IsInf",
       .attributes = "detect_negative detect_positive",
       .types = kReal,
       .check = always<DType::kBool>,
       .is_elementwise = true,
       .infer = same_shape,
       .lower = lower_is_inf},
      {.name = "Not",
       .types = kBool,
       .is_elementwise = true,
       .infer = same_shape,
       .lower = lower_not},
      {.name = "BitwiseNot",
       .types = kInteger,
       .is_elementwise = true,
       .infer = same_shape,
       .lower = lower_not},
  };
}

}  // namespace smalti::ops
