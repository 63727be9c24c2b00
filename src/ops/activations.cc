// Operators on one element at a time: activations, which have vector kernels and can be fused,
// and plain functions.
#include <cmath>
#include <limits>

#include "ops/elementwise.h"
#include "ops/families.h"
#include "ops/visit.h"

namespace smalti::ops {
namespace {

using kernels::Activation;
using kernels::Function;
using kernels::kInfinity;

void lower_activation(Lowering& op) {
  emit_activation(op, operator_of(op.node()).as_activation(op), op.input(0),
                  elementwise_output(op));
}

Operator activation(std::string_view name, Activation (*read)(const Args&),
                    std::string_view attributes = "") {
  return {.name = name,
          .attributes = attributes,
          .types = kFloat,
          .infer = same_shape,
          .lower = lower_activation,
          .as_activation = read};
}

template <Function kFunction>
Activation plain(const Args& /*args*/) {
  return {kFunction};
}

Activation read_gelu(const Args& args) {
  return {args.choice("approximate", {"none", "tanh"}) == 0 ? Function::kGelu
                                                            : Function::kGeluTanh};
}

Activation read_clip(const Args& args) {
  const auto bound = [&](size_t input, std::string_view name, float otherwise) {
    return args.has(input) ? static_cast<float>(args.scalar(input)) : args.real(name, otherwise);
  };
  return {Function::kClip, bound(1, "min", -kInfinity), bound(2, "max", kInfinity)};
}

void lower_clip(Lowering& op) {
  if (op.dtype(0) == DType::kFloat32) return lower_activation(op);
  visit(op.dtype(0), [&]<class T>(T /*zero*/) {
    const auto bound = [&](size_t input, std::string_view name, T otherwise) {
      if (op.has(input)) {
        require(op.dtype(input) == op.dtype(0) && op.input(input).size() == 1,
                "each bound must be one number of the input's type");
        return op.reshape(op.input(input), {});
      }
      const float* attribute = op.attributes().find<float>(name);
      Tensor limit(op.dtype(0), {});
      limit.values<T>()[0] = attribute != nullptr ? convert<T>(*attribute) : otherwise;
      return op.constant_view(std::move(limit));
    };
    using Clamp = decltype([](T x, T low, T high) { return std::min(std::max(x, low), high); });
    emit_scalar_loop(op, scalar_loop<Clamp, T, T, T, T>, elementwise_output(op), op.input(0),
                     bound(1, "min", std::numeric_limits<T>::lowest()),
                     bound(2, "max", std::numeric_limits<T>::max()));
  });
}

template <class F>
void lower_function(Lowering& op) {
  const ScalarLoop loop = visit(op.dtype(0), []<class T>(T /*zero*/) -> ScalarLoop {
    using Out = std::conditional_t<std::is_same_v<decltype(F()(T())), bool>, uint8_t, T>;
    return scalar_loop<F, Out, T>;
  });
  emit_scalar_loop(op, loop, elementwise_output(op), op.input(0));
}

template <class F>
Operator function(std::string_view name, Types types, F /*function*/) {
  return {.name = name,
          .types = types,
          .check = std::is_same_v<decltype(F()(0.0)), bool> ? always<DType::kBool> : nullptr,
          .infer = same_shape,
          .lower = lower_function<F>};
}

constexpr auto kNegate = []<class T>(T x) { return static_cast<T>(-static_cast<Wrapping<T>>(x)); };

}  // namespace

Family activations() {
  Operator fused =
      activation("Activation", [](const Args& args) { return args.node().activation; });
  fused.internal = true;
  return {
      fused,
      {.name = "Clip",
       .max_inputs = 3,
       .attributes = "min max",
       .types = kNumeric,
       .static_inputs = {1, 2},
       .infer = same_shape,
       .lower = lower_clip,
       .as_activation = read_clip},
      activation("Relu",
                 [](const Args&) {
                   return Activation{Function::kClip, 0, kInfinity};
                 }),
      activation(
          "LeakyRelu",
          [](const Args& args) {
            return Activation{Function::kLeakyRelu, args.real("alpha", 0.01F)};
          },
          "alpha"),
      activation(
          "Elu",
          [](const Args& args) {
            return Activation{Function::kElu, args.real("alpha", 1)};
          },
          "alpha"),
      activation(
          "HardSigmoid",
          [](const Args& args) {
            return Activation{Function::kHardSigmoid, args.real("alpha", 0.2F),
                              args.real("beta", 0.5F)};
          },
          "alpha beta"),
      activation("HardSwish",
                 [](const Args&) {
                   return Activation{Function::kHardSwish, 1.0F / 6, 0.5F};
                 }),
      activation("Gelu", read_gelu, "approximate"),
      activation("Sigmoid", plain<Function::kSigmoid>),
      activation("Tanh", plain<Function::kTanh>),
      activation("Softplus", plain<Function::kSoftplus>),
      activation("Mish", plain<Function::kMish>),
      activation("Erf", plain<Function::kErf>),
      activation("Exp", plain<Function::kExp>),
      activation("Sqrt", plain<Function::kSqrt>),

      function("Neg", kNumeric, kNegate),
      function("Abs", kNumeric, [](auto x) { return std::signbit(x) ? kNegate(x) : x; }),
      function("Floor", kReal, [](auto x) { return std::floor(x); }),
      function("Ceil", kReal, [](auto x) { return std::ceil(x); }),
      function("Log", kReal, [](auto x) { return std::log(x); }),
      function("Sin", kReal, [](auto x) { return std::sin(x); }),
      function("Cos", kReal, [](auto x) { return std::cos(x); }),
      function("Reciprocal", kReal, [](auto x) { return 1.0 / x; }),
      function("IsNaN", kReal, [](auto x) -> bool { return std::isnan(x); }),
      function("Not", kBool, [](auto x) { return x == 0; }),
  };
}

}  // namespace smalti::ops
