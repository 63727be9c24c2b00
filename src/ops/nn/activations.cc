// Activations, which have vector kernels and can be fused, and their rarer relatives, which are
// expanded into other operators.
#include <cmath>

#include <numbers>

#include "ops/framework/expansion.h"
#include "ops/framework/families.h"
#include "ops/framework/loop_nest.h"
#include "ops/framework/visit.h"
#include "ops/math/elementwise.h"

namespace smalti::ops {
namespace {

using kernels::Activation;
using kernels::Function;
using kernels::kInfinity;

double in_double(const Activation& activation, double x) {
  const auto softplus = [&] { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); };
  const auto ramp = [&] { return std::clamp(activation.alpha * x + activation.beta, 0.0, 1.0); };
  switch (activation.function) {
    case Function::kIdentity: return x;
    case Function::kClip:
      return std::min<double>(std::max<double>(x, activation.alpha), activation.beta);
    case Function::kLeakyRelu: return x < 0 ? activation.alpha * x : x;
    case Function::kElu: return x < 0 ? activation.alpha * std::expm1(x) : x;
    case Function::kSigmoid: return 1 / (1 + std::exp(-x));
    case Function::kTanh: return std::tanh(x);
    case Function::kSoftplus: return softplus();
    case Function::kHardSigmoid: return ramp();
    case Function::kHardSwish: return x * std::clamp(x / 6 + 0.5, 0.0, 1.0);
    case Function::kSilu: return x / (1 + std::exp(-x));
    case Function::kMish: return x * std::tanh(softplus());
    case Function::kGelu: return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case Function::kGeluTanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Function::kErf: return std::erf(x);
    case Function::kExp: return std::exp(x);
    case Function::kSqrt: return std::sqrt(x);
  }
  return x;
}

/// Null but for the commonest functions.
kernels::Loop loop_in_double(Function function) {
  using Root = decltype([](double x) { return std::sqrt(x); });
  switch (function) {
    case Function::kExp: return kernels::exp_of_doubles;
    case Function::kTanh: return kernels::tanh_of_doubles;
    case Function::kSqrt: return kernels::plain_loop<Root, double, double>;
    default: return nullptr;
  }
}

/// A quantised file begins by rounding its image, whose planes a convolution would then interleave.
bool rounds_planes(Lowering& op, const Activation& activation) {
  return activation.after && op.rank(0) == 4 && op.shape(0)[1] == 3 &&
         op.dtype(0) == DType::kFloat32 && op.output_dtype() == DType::kFloat32 &&
         op.input(0).is_dense(row_major(4));
}

void interleave_and_activate(Lowering& op, const Activation& activation) {
  const View x = op.input(0), y = op.output(0, channels_last(4));
  const LoopNest nest({y, x});
  const auto run_tile = [=](const LoopNest::Tile& tile) {
    const kernels::Rows<float> pixels = {tile.at(0), nest.strides(0).row};
    kernels::copy_matrix(sizeof(float), tile.at(1), nest.strides(1), pixels.data, nest.strides(0),
                         tile.rows, tile.columns);
    kernels::activate(activation, pixels, pixels, tile.rows, tile.columns);
  };
  const auto run = [=](const Call& call) { nest.run(call, run_tile); };
  op.emit({.kernel = "activation", .operands = {y, x}, .run = run});
}

void lower_activation(Lowering& op) {
  const Activation activation = operator_of(op.node()).as_activation(op);
  if (rounds_planes(op, activation)) return interleave_and_activate(op, activation);
  if (op.input(0).holds_floats()) {
    return emit_activation(op, activation, op.input(0), elementwise_output(op));
  }
  if (const kernels::Loop loop = loop_in_double(activation.function))
    return emit_loop(op, {}, loop, elementwise_output(op), op.input(0));
  const AxisOrder order = op.input(0).order();
  const View x = op.dense_input(0, order);
  op.emit({.kernel = "elementwise",
           .operands = {x, op.output(0, order)},
           .cost = {30.0 * static_cast<double>(x.size())},
           .run = [activation, count = x.size()](const Call& call) {
             call.split(count, [&](Range range) {
               for (int64_t i = range.begin; i < range.end; ++i) {
                 call.at<double>(1)[i] = in_double(activation, call.at<double>(0)[i]);
               }
             });
           }});
}

Operator activation(std::string_view name, Activation (*read)(const Args&),
                    std::string_view attributes = "") {
  return {.name = name,
          .attributes = attributes,
          .types = kReal,
          .is_elementwise = true,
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
    emit_loop(op, {}, kernels::plain_loop<Clamp, T, T, T, T>, elementwise_output(op), op.input(0),
              bound(1, "min", op.node().op == "Relu" ? T{0} : lowest<T>()),
              bound(2, "max", highest<T>()));
  });
}

void expand_selu(Expansion& op) {
  const Term elu = op.in(0).apply("Elu", {}, {{"alpha", op.real("alpha", 1.67326319F)}});
  op.result(elu * op.real("gamma", 1.05070102F));
}

void expand_celu(Expansion& op) {
  const Term x = op.in(0);
  const float alpha = op.real("alpha", 1);
  op.result(x.where(x > 0, (x / alpha).apply("Elu") * alpha));
}

void expand_thresholded_relu(Expansion& op) {
  const Term x = op.in(0);
  op.result(x.where(x > op.real("alpha", 1), x.number(0)));
}

void expand_shrink(Expansion& op) {
  const Term x = op.in(0);
  const float bias = op.real("bias", 0);
  const float bound = op.real("lambd", 0.5F);
  op.result((x + bias).where(x < -bound, (x - bias).where(x > bound, x.number(0))));
}

void lower_integer_shrink(Lowering& op) {
  const kernels::Loop loop = visit(op.dtype(0), []<class T>(T /*zero*/) -> kernels::Loop {
    using Shrink = decltype([](T whole, double bias, double bound) {
      const auto x = static_cast<double>(whole);
      if (!(std::abs(x) > bound)) return T{0};
      return bias == 0 ? whole : convert<T>(x < -bound ? x + bias : x - bias);
    });
    return kernels::plain_loop<Shrink, T, T, float, float>;
  });
  emit_loop(op, {}, loop, elementwise_output(op), op.input(0), scalar_view(op, op.real("bias", 0)),
            scalar_view(op, op.real("lambd", 0.5F)));
}

void expand_softsign(Expansion& op) { op.result(op.in(0) / (op.in(0).apply("Abs") + 1)); }

template <int kThousandths>
void expand_swish(Expansion& op) {
  op.result(op.in(0) * (op.in(0) * op.real("alpha", kThousandths / 1000.0F)).apply("Sigmoid"));
}

template <bool kApproximate>
void expand_biased_gelu(Expansion& op) {
  op.result(
      (op.in(0) + op.in(1)).apply("Gelu", {}, {{"approximate", kApproximate ? "tanh" : "none"}}));
}

Operator expanded(std::string_view name, void (*expand)(Expansion&), std::string_view attributes,
                  Types types = kReal, size_t max_inputs = 1) {
  return {.name = name,
          .max_inputs = max_inputs,
          .attributes = attributes,
          .types = types,
          .expand = expand};
}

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
       .is_elementwise = true,
       .infer = same_shape,
       .lower = lower_clip,
       .as_activation = read_clip},
      {.name = "Relu",
       .types = kNumeric,
       .is_elementwise = true,
       .infer = same_shape,
       .lower = lower_clip,
       .as_activation =
           [](const Args&) {
             return Activation{Function::kClip, 0, kInfinity};
           }},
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

      expanded("Selu", expand_selu, "alpha gamma"),
      expanded("Celu", expand_celu, "alpha"),
      expanded("ThresholdedRelu", expand_thresholded_relu, "alpha"),
      {.name = "Shrink",
       .attributes = "bias lambd",
       .types = kNumeric,
       .is_elementwise = true,
       .infer = same_shape,
       .lower = lower_integer_shrink,
       .expand = expand_shrink,
       .expands_if = [](const Args& args) { return kReal.contains(args.dtype(0)); }},
      expanded("Softsign", expand_softsign, ""),
      expanded("Swish", expand_swish<1000>, "alpha"),
      expanded("com.microsoft.QuickGelu", expand_swish<1702>, "alpha"),
      expanded("com.microsoft.Gelu", expand_biased_gelu<false>, ""),
      expanded("com.microsoft.BiasGelu", expand_biased_gelu<false>, "", kReal, 2),
      expanded("com.microsoft.FastGelu", expand_biased_gelu<true>, "", kReal, 2),
  };
}

}  // namespace smalti::ops
