// Arithmetic, comparison and logic on inputs that broadcast against each other.
#include <cmath>
#include <functional>

#include "base/shape.h"
#include "ops/framework/expansion.h"
#include "ops/framework/families.h"
#include "ops/framework/visit.h"
#include "ops/math/elementwise.h"

namespace smalti::ops {
namespace {

using kernels::Arithmetic;
using kernels::Scalar;

template <Scalar kFunction>
constexpr kernels::ScalarFunction<kFunction> kShared;

template <class F>
constexpr bool kIsComparison = std::is_same_v<decltype(F()(0, 0)), bool>;

/// Folds the inputs from the left. Only the first step reads two of them.
template <class Emit>
void fold_inputs(Lowering& op, Emit emit) {
  if (op.count() == 1) return op.alias(0, op.input(0));
  const View y = elementwise_output(op);
  for (size_t input = 1; input < op.count(); ++input) {
    emit(input == 1 ? op.input(0) : y, op.input(input), y);
  }
}

template <class F, class T>
void dividing_loop(void* y, const kernels::LoopInputs& x, int64_t count) {
  require(!kernels::any_element(static_cast<const T*>(x[1]), count, std::logical_not()),
          "integer division by zero");
  kernels::plain_loop<F, T, T, T>(y, x, count);
}

template <class F, bool kDivides = false>
void lower_scalar(Lowering& op) {
  const kernels::Loop loop = visit(op.dtype(0), []<class T>(T /*zero*/) -> kernels::Loop {
    if constexpr (kDivides && std::is_integral_v<T>) return dividing_loop<F, T>;
    return kernels::plain_loop<F, std::conditional_t<kIsComparison<F>, uint8_t, T>, T, T>;
  });
  fold_inputs(op, [&](const View& a, const View& b, const View& y) {
    emit_loop(op, work_of<F>(), loop, y, a, b);
  });
}

template <Arithmetic kArithmetic>
void lower_vector(Lowering& op) {
  fold_inputs(op, [&](const View& a, const View& b, const View& y) {
    emit_arithmetic(op, kArithmetic, a, b, y, op.node().activation);
  });
}

template <class F>
Operator scalar(std::string_view name, Types types, F /*function*/) {
  return {.name = name,
          .min_inputs = 2,
          // Before opset 7 this had to be asked for. The "axis" that could go with it is refused.
          .attributes = "broadcast",
          .types = types,
          .check = kIsComparison<F> ? always<DType::kBool> : nullptr,
          .is_elementwise = true,
          .infer = infer_broadcast,
          .lower = lower_scalar<F>};
}

template <Arithmetic kArithmetic, class F>
Operator arithmetic(std::string_view name, F function) {
  Operator entry = scalar(name, kNumeric, function);
  entry.lower = [](Lowering& op) {
    op.input(0).holds_floats() ? lower_vector<kArithmetic>(op)
                               : lower_scalar<F, kArithmetic == Arithmetic::kDiv>(op);
  };
  entry.takes_activation = true;
  return entry;
}

Operator variadic(Operator entry) {
  entry.min_inputs = 1;
  entry.max_inputs = kUnbounded;
  entry.takes_activation = false;
  return entry;
}

constexpr auto kAdd = kShared<Scalar::kAdd>;
constexpr auto kSub = kShared<Scalar::kSub>;
constexpr auto kMul = kShared<Scalar::kMul>;

/// An integer divisor must not be zero.
constexpr auto kDiv = []<class T>(T a, T b) -> T {
  if constexpr (std::is_integral_v<T>) {
    const bool negates = std::is_signed_v<T> && b == T(-1);  // the lowest value would trap
    const T divisor = negates ? 1 : b;
    // Doubles are exact enough, and can be divided in vectors.
    const T quotient = sizeof(T) <= 4 ? T(static_cast<double>(a) / divisor) : a / divisor;
    return negates ? kSub(T(0), quotient) : quotient;
  }
  return a / b;
};

/// Takes the dividend's sign.
constexpr auto kRemainder = []<class T>(T a, T b) -> T {
  if constexpr (std::is_integral_v<T>) {
    return kSub(a, kMul(kDiv(a, b), b));
  } else {
    // The library goes bit by bit. A small quotient is at most one too large, and the rest exact.
    const T x = std::abs(a), y = std::abs(b), quotient = x / y;
    if (!(quotient < 0x1p24) || std::isinf(y)) return std::fmod(a, b);
    const double whole = static_cast<int32_t>(quotient);
    const double rest = sizeof(T) == 4 ? x - whole * y : std::fma(-whole, y, x);
    return std::copysign(rest < 0 ? rest + y : rest, a);
  }
};

/// Takes the divisor's sign.
constexpr auto kModulo = []<class T>(T a, T b) -> T {
  const T rest = kRemainder(a, b);
  return rest != 0 && std::signbit(rest) != std::signbit(b) ? rest + b : rest;
};

void lower_mod(Lowering& op) {
  op.flag("fmod") ? lower_scalar<decltype(kRemainder), true>(op)
                  : lower_scalar<decltype(kModulo), true>(op);
}

/// A whole power of an integer is exact, where a double would round it beyond 2^53. A square or a
/// cube that is known beforehand needs no library.
template <int kKnown>
struct Power {
  template <class T>
  T operator()(T base, double given) const {
    const double x = static_cast<double>(base), exponent = kKnown > 0 ? kKnown : given;
    const double rounded = kKnown == 2 ? x * x : kKnown == 3 ? x * x * x : std::pow(x, exponent);
    if constexpr (std::is_integral_v<T>) {
      if (exponent == std::trunc(exponent) && exponent > 0 && exponent <= 64 &&
          rounded >= -0x1p63 && rounded <= 0x1p64) {
        uint64_t exact = 1;
        for (int factor = 0; factor < exponent; ++factor) exact *= static_cast<uint64_t>(base);
        return static_cast<T>(exact);
      }
    }
    return convert<T>(rounded);
  }
};

void lower_pow(Lowering& op) {
  const View y = elementwise_output(op);
  const View x = op.input(0);
  const double power = op.constant(1) && op.input(1).size() == 1 ? op.scalar(1) : 0;
  if (x.dtype == DType::kFloat32 && (power == 2 || power == 3)) {
    emit_arithmetic(op, Arithmetic::kMul, x, x, y);
    if (power == 3) emit_arithmetic(op, Arithmetic::kMul, y, x, y);
    return;
  }
  if (x.dtype == DType::kFloat32 && op.dtype(1) == DType::kFloat32) {
    const auto loop =
        kernels::plain_loop<kernels::ScalarFunction<Scalar::kPow>, float, float, float>;
    return emit_loop(op, work::Map{Scalar::kPow}, loop, y, x, op.input(1));
  }
  const kernels::Loop loop = visit(x.dtype, [&]<class T>(T /*zero*/) -> kernels::Loop {
    return power == 2   ? kernels::plain_loop<Power<2>, T, T, double>
           : power == 3 ? kernels::plain_loop<Power<3>, T, T, double>
                        : kernels::plain_loop<Power<0>, T, T, double>;
  });
  emit_loop(op, work::Map{Scalar::kPow}, loop, y, x, cast(op, op.input(1), DType::kFloat64));
}

DType check_pow(const Args& args, size_t /*output*/) {
  require_support(kNumeric.contains(args.dtype(1)), "an exponent of that type");
  return args.dtype(0);
}

DType check_where(const Args& args, size_t /*output*/) {
  require(args.dtype(1) == args.dtype(2), "the choices are {} and {}", name_of(args.dtype(1)),
          name_of(args.dtype(2)));

  return args.dtype(1);
}

void lower_where(Lowering& op) {
  const kernels::Loop loop = visit_bits(op.dtype(1), []<class T>(T /*zero*/) -> kernels::Loop {
    using Choose = decltype([](uint8_t condition, T a, T b) { return condition != 0 ? a : b; });
    return kernels::plain_loop<Choose, T, uint8_t, T, T>;
  });
  emit_loop(op, work::Select{}, loop, elementwise_output(op), op.input(0), op.input(1),
            op.input(2));
}

template <class F>
void lower_bitwise(Lowering& op) {
  const kernels::Loop loop = visit_bits(op.dtype(0), []<class T>(T /*zero*/) -> kernels::Loop {
    return kernels::plain_loop<F, T, T, T>;
  });
  emit_loop(op, {}, loop, elementwise_output(op), op.input(0), op.input(1));
}

template <class F>
Operator bitwise(std::string_view name) {
  return {.name = name,
          .min_inputs = 2,
          .types = kInteger,
          .is_elementwise = true,
          .infer = infer_broadcast,
          .lower = lower_bitwise<F>};
}

void lower_shift(Lowering& op) {
  using Left = decltype([]<class T>(T a, T b) { return b < 8 * sizeof(T) ? uint64_t{a} << b : 0; });
  using Right = decltype([]<class T>(T a, T b) { return b < 8 * sizeof(T) ? a >> b : 0; });
  op.choice("direction", {"LEFT", "RIGHT"}) == 0 ? lower_bitwise<Left>(op)
                                                 : lower_bitwise<Right>(op);
}

void expand_mean(Expansion& op) {
  Term sum = op.in(0);
  for (size_t input = 1; input < op.count(); ++input) sum = sum + op.in(input);
  op.result(sum / static_cast<double>(op.count()));
}

void expand_prelu(Expansion& op) { op.result((op.in(0) * op.in(1)).where(op.in(0) < 0, op.in(0))); }

/// The last two inputs have one shape.
void lower_mul_add(Lowering& op) {
  const View y = elementwise_output(op);
  if (y.dtype == DType::kFloat64) {
    using MulAdd = decltype([](double x, double scale, double shift) { return x * scale + shift; });
    return emit_loop(op, {}, kernels::plain_loop<MulAdd, double, double, double, double>, y,
                     op.input(0), op.input(1), op.input(2));
  }
  emit_arithmetic(op, Arithmetic::kMulAdd, op.input(0), op.dense_input(1, y.order()), y,
                  op.node().activation, op.dense_input(2, y.order()));
}

DType check_prelu(const Args& args, size_t /*output*/) {
  require_support(args.opset() >= 7, "an opset before 7");
  return args.dtype(0);
}

}  // namespace

Family binary_operators() {
  return {
      arithmetic<Arithmetic::kAdd>("Add", kAdd),
      arithmetic<Arithmetic::kSub>("Sub", kSub),
      arithmetic<Arithmetic::kMul>("Mul", kMul),
      arithmetic<Arithmetic::kDiv>("Div", kDiv),
      variadic(arithmetic<Arithmetic::kAdd>("Sum", kAdd)),
      variadic(scalar("Min", kNumeric, kShared<Scalar::kMin>)),
      variadic(scalar("Max", kNumeric, kShared<Scalar::kMax>)),
      scalar("Equal", kNumeric | kBool, kShared<Scalar::kEqual>),
      scalar("Less", kNumeric, kShared<Scalar::kLess>),
      scalar("LessOrEqual", kNumeric, kShared<Scalar::kLessOrEqual>),
      scalar("Greater", kNumeric, kShared<Scalar::kGreater>),
      scalar("GreaterOrEqual", kNumeric, kShared<Scalar::kGreaterOrEqual>),
      scalar("And", kBool, kShared<Scalar::kAnd>),
      scalar("Or", kBool, kShared<Scalar::kOr>),
      scalar("Xor", kBool, kShared<Scalar::kXor>),
      bitwise<std::bit_and<>>("BitwiseAnd"),
      bitwise<std::bit_or<>>("BitwiseOr"),
      bitwise<std::bit_xor<>>("BitwiseXor"),
      {.name = "BitShift",
       .min_inputs = 2,
       .attributes = "direction",
       .types = {DType::kUint8, DType::kUint16, DType::kUint32, DType::kUint64},
       .is_elementwise = true,
       .infer = infer_broadcast,
       .lower = lower_shift},
      {.name = "Mean", .max_inputs = kUnbounded, .types = kReal, .expand = expand_mean},
      {.name = "Mod",
       .min_inputs = 2,
       .attributes = "fmod",
       .types = kNumeric,
       .is_elementwise = true,
       .infer = infer_broadcast,
       .lower = lower_mod},
      {.name = "Pow",
       .min_inputs = 2,
       .attributes = "broadcast",
       .types = kNumeric,
       .own_types = {1},
       .check = check_pow,
       .is_elementwise = true,
       .infer = infer_broadcast,
       .lower = lower_pow},
      {.name = "PRelu",
       .min_inputs = 2,
       .types = kNumeric,
       .check = check_prelu,
       .is_elementwise = true,
       .infer = infer_broadcast,
       .lower = lower_vector<Arithmetic::kPrelu>,
       .expand = expand_prelu,
       .expands_if = unless_float32,
       .takes_activation = true},
      {.name = "MulAdd",
       .min_inputs = 3,
       .types = kReal,
       .is_elementwise = true,
       .infer = infer_broadcast,
       .lower = lower_mul_add,
       .takes_activation = true,
       .internal = true},
      {.name = "Where",
       .min_inputs = 3,
       .types = kBool,
       .own_types = {1, 2},
       .check = check_where,
       .is_elementwise = true,
       .infer = infer_broadcast,
       .lower = lower_where},
  };
}

}  // namespace smalti::ops
