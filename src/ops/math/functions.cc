// Functions of one element that are never fused.
#include <cmath>

#include "ops/framework/families.h"
#include "ops/framework/visit.h"
#include "ops/math/elementwise.h"

namespace smalti::ops {
namespace {

using kernels::Scalar;

template <class F>
constexpr bool kIsPredicate = std::is_same_v<decltype(F()(0.0)), bool>;

template <class F>
void lower_function(Lowering& op) {
  const auto loop_for = []<class T>(T /*zero*/) -> kernels::Loop {
    return kernels::plain_loop<F, std::conditional_t<kIsPredicate<F>, uint8_t, T>, T>;
  };
  kernels::Loop loop = nullptr;
  if constexpr (F::kFunction == Scalar::kNot) {
    loop = loop_for(uint8_t{});
  } else if constexpr (F::kFunction >= kernels::kFirstOfReals) {
    loop = visit_real(op.dtype(0), loop_for);
  } else {
    loop = visit(op.dtype(0), loop_for);
  }
  const kernels::Loop faster =
      op.dtype(0) == DType::kFloat32 ? kernels::vector_loop(F::kFunction) : nullptr;
  emit_loop(op, work_of<F>(), faster ? faster : loop, elementwise_output(op), op.input(0));
}

template <Scalar kFunction>
Operator function(std::string_view name, Types types = kReal) {
  using F = kernels::ScalarFunction<kFunction>;
  return {.name = name,
          .types = types,
          .check = kIsPredicate<F> ? always<DType::kBool> : nullptr,
          .is_elementwise = true,
          .infer = same_shape,
          .lower = lower_function<F>};
}

template <bool kNegative, bool kPositive>
struct IsInfinite {
  template <class T>
  bool operator()(T x) const {
    return (kNegative && x == lowest<T>()) | (kPositive && x == highest<T>());
  }
};

void lower_is_inf(Lowering& op) {
  const kernels::Loop loop = visit_real(op.dtype(0), [&]<class T>(T /*zero*/) {
    using kernels::plain_loop;
    constexpr kernels::Loop kLoops[2][2] = {{plain_loop<IsInfinite<false, false>, uint8_t, T>,
                                             plain_loop<IsInfinite<false, true>, uint8_t, T>},
                                            {plain_loop<IsInfinite<true, false>, uint8_t, T>,
                                             plain_loop<IsInfinite<true, true>, uint8_t, T>}};
    return kLoops[op.flag("detect_negative", true)][op.flag("detect_positive", true)];
  });
  emit_loop(op, {}, loop, elementwise_output(op), op.input(0));
}

void lower_bitwise_not(Lowering& op) {
  const kernels::Loop loop = visit_bits(op.dtype(0), []<class T>(T /*zero*/) -> kernels::Loop {
    return kernels::plain_loop<std::bit_not<>, T, T>;
  });
  emit_loop(op, {}, loop, elementwise_output(op), op.input(0));
}

}  // namespace

Family functions() {
  return {
      function<Scalar::kNeg>("Neg", kNumeric),
      function<Scalar::kAbs>("Abs", kNumeric),
      function<Scalar::kSign>("Sign", kNumeric),
      function<Scalar::kNot>("Not", kBool),
      function<Scalar::kFloor>("Floor"),
      function<Scalar::kCeil>("Ceil"),
      function<Scalar::kRound>("Round"),
      function<Scalar::kReciprocal>("Reciprocal"),
      function<Scalar::kLog>("Log"),
      function<Scalar::kSin>("Sin"),
      function<Scalar::kCos>("Cos"),
      function<Scalar::kTan>("Tan"),
      function<Scalar::kAsin>("Asin"),
      function<Scalar::kAcos>("Acos"),
      function<Scalar::kAtan>("Atan"),
      function<Scalar::kSinh>("Sinh"),
      function<Scalar::kCosh>("Cosh"),
      function<Scalar::kAsinh>("Asinh"),
      function<Scalar::kAcosh>("Acosh"),
      function<Scalar::kAtanh>("Atanh"),
      function<Scalar::kIsNaN>("IsNaN"),
      {.name = "IsInf",
       .attributes = "detect_negative detect_positive",
       .types = kReal,
       .check = always<DType::kBool>,
       .is_elementwise = true,
       .infer = same_shape,
       .lower = lower_is_inf},

      {.name = "BitwiseNot",
       .types = kInteger,
       .is_elementwise = true,
       .infer = same_shape,
       .lower = lower_bitwise_not},
  };
}

}  // namespace smalti::ops
