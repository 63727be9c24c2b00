#include <cmath>

#include "base/shape.h"
#include "kernels/low_precision/staging.h"
#include "kernels/reduction.h"
#include "ops/framework/expansion.h"
#include "ops/framework/families.h"
#include "ops/math/elementwise.h"

namespace smalti::ops {
namespace {

DType check_batch_norm(const Args& args, size_t output) {
  require_support(output == 0 || (args.flag("training_mode") && output <= 2),
                  "the training outputs of opsets before 14");
  for (size_t input = 1; input < args.count(); ++input) {
    require(kReal.contains(args.dtype(input)), "input {} must be real", input);
  }
  return args.dtype(output == 0 ? 0 : 3);
}

Shapes infer_batch_norm(const Args& args) {
  require(args.rank(0) >= 2, "the input must have a rank of 2 or more");
  for (size_t input = 1; input < args.count(); ++input) {
    require(args.shape(input) == Shape{args.shape(0)[1]},
            "input {} must have one entry for each of the {} channels", input, args.shape(0)[1]);
  }
  return {args.shape(0)};
}

void lower_batch_norm(Lowering& op) {
  const int64_t channels = op.shape(0)[1];
  Shape per_channel(op.rank(0) - 1, 1);
  per_channel[0] = channels;
  const View scale = op.temporary(DType::kFloat32, per_channel, row_major(per_channel.size()));
  const View shift = op.temporary(DType::kFloat32, per_channel, row_major(per_channel.size()));
  const float epsilon = op.real("epsilon", 1e-5F);
  op.emit({.kernel = "statistics",
           .operands = {scale, shift, op.dense_input(1), op.dense_input(2), op.dense_input(3),
                        op.dense_input(4)},
           .work = work::FoldStatistics{epsilon},
           .run = [channels, epsilon](const Call& call) {
             const auto [scales, shifts, gamma, beta, mean, variance] =
                 std::array{call.at(0), call.at(1), call.at(2), call.at(3), call.at(4), call.at(5)};
             for (int64_t c = 0; c < channels; ++c) {
               scales[c] = gamma[c] / std::sqrt(variance[c] + epsilon);
               shifts[c] = beta[c] - mean[c] * scales[c];
             }
           }});
  emit_arithmetic(op, kernels::Arithmetic::kMulAdd, op.input(0), scale, elementwise_output(op),
                  op.node().activation, shift);
}

/// The input and output as matrices whose rows hold the axes [first, last].
struct AlongRows {
  AlongRows(Lowering& op, int first, int last) {
    AxisOrder order = op.input(0).order();
    for (int axis = first; axis <= last; ++axis) order = with_innermost(order, axis);
    x = op.dense_input(0, order);
    y = op.output(0, order);
    columns = AroundAxes(x.shape, order, first, last).length;
  }

  View x;
  View y;
  int64_t columns;
};

int softmax_axis(const Args& args) {
  return normalize_axis(args.integer("axis", args.opset() < 13 ? 1 : -1), args.rank(0));
}

Shapes infer_softmax(const Args& args) {
  softmax_axis(args);
  return {args.shape(0)};
}

void lower_softmax(Lowering& op) {
  const int axis = softmax_axis(op);
  // Before opset 13, all the axes from there on are normalised together.
  const AlongRows io(op, axis, op.opset() < 13 ? static_cast<int>(op.rank(0)) - 1 : axis);
  op.emit({.kernel = "softmax",
           .operands = {io.x, io.y},
           .cost = {25.0 * static_cast<double>(io.y.size())},
           .work = work::Softmax{io.columns},
           .run = [width = io.columns, rows = io.y.size() / io.columns](const Call& call) {
             call.split(rows, [&](Range range) {
               kernels::softmax({call.at(0) + range.begin * width, width},
                                {call.at(1) + range.begin * width, width}, range.size(), width);
             });
           }});
}

DType check_layer_norm(const Args& args, size_t output) {
  return output == 0 ? args.dtype(0) : args.type("stash_type", DType::kFloat32);
}

Shape normalized_shape(const Args& args) {
  const Shape& shape = args.shape(0);
  return {shape.begin() + normalize_axis(args.integer("axis", -1), args.rank(0)), shape.end()};
}

bool layer_norm_needs_expansion(const Args& args) {
  const Shape row = normalized_shape(args);
  for (size_t input = 1; input < args.count(); ++input) {
    if (args.has(input) && broadcast_shapes(row, args.shape(input)) != row) return true;
  }
  return unless_float32(args) || args.output_count() > 1;
}

void lower_layer_norm(Lowering& op) {
  const Shape row = normalized_shape(op);
  const auto parameter = [&](size_t input) {
    if (!op.has(input) || op.shape(input) == row) return op.dense_input(input);
    return op.copy(op.input(input).broadcast_to(row), row_major(row.size()));
  };
  const auto rank = static_cast<int>(op.rank(0));
  const AlongRows io(op, rank - static_cast<int>(row.size()), rank - 1);
  const float epsilon = op.real("epsilon", 1e-5F);
  // To bfloat16, for products that would round it anyway.
  const bool is_narrowed = io.y.dtype == DType::kUint16;
  constexpr int64_t kAtOnce = 4;
  op.emit({.kernel = "layer norm",
           .operands = {io.x, io.y, parameter(1), parameter(2)},
           .cost = {8.0 * static_cast<double>(io.y.size())},
           .scratch_bytes = is_narrowed ? kAtOnce * io.columns * sizeof(float) : 0,
           .work = work::LayerNorm{io.columns, epsilon},
           .run = [=, width = io.columns, rows = io.y.size() / io.columns](const Call& call) {
             const auto normalize = [&](Range some, float* to) {
               kernels::layer_norm({call.at(0) + some.begin * width, width}, call.at(2), call.at(3),
                                   epsilon, {to, width}, some.size(), width);
             };
             if (!is_narrowed)
               return call.split(
                   rows, [&](Range some) { normalize(some, call.at(1) + some.begin * width); });
             call.for_each(call.threads, [&](int64_t part, void* scratch) {
               for (Range left = share(rows, call.threads, part); left.size() > 0;) {
                 const Range some = {left.begin, std::min(left.begin + kAtOnce, left.end)};
                 normalize(some, static_cast<float*>(scratch));
                 kernels::narrow(kernels::Rows<float>{static_cast<float*>(scratch)},
                                 some.size() * width, {},
                                 call.at<std::byte>(1) + 2 * some.begin * width);
                 left.begin = some.end;
               }
             });
           }});
}

struct Moments {
  Moments(const Term& x, const Ints& axes)
      : mean(x.reduce("ReduceMean", axes)),
        centred(x - mean),
        variance((centred * centred).reduce("ReduceMean", axes)) {}

  Term mean;
  Term centred;
  Term variance;
};

Term inverse_root(const Args& args, const Term& variance, float epsilon = 1e-5F) {
  return variance.number(1) / (variance + args.real("epsilon", epsilon)).apply("Sqrt");
}

bool batch_norm_needs_expansion(const Args& args) {
  for (size_t input = 0; input < args.count(); ++input) {
    if (args.dtype(input) == DType::kFloat64) return true;
  }
  return args.flag("training_mode") || !args.flag("spatial", true);
}

void expand_batch_norm(Expansion& op) {
  const Term x = op.in(0);
  const auto parameter = [&](size_t input) {
    const Term given = op.in(input).cast(x.dtype());
    return op.flag("spatial", true) ? given.along(1, x.rank()) : given;
  };
  Term mean = parameter(3);
  Term variance = parameter(4);
  if (op.flag("training_mode")) {
    Ints axes = axes_from(2, x.rank());
    axes.push_back(0);
    const Moments batch(x, axes);
    const float momentum = op.real("momentum", 0.9F);
    op.result((mean * momentum + batch.mean * (1 - momentum)).reshape(op.shape(3)), 1);
    op.result((variance * momentum + batch.variance * (1 - momentum)).reshape(op.shape(4)), 2);
    mean = batch.mean;
    variance = batch.variance;
  }
  const Term factor = inverse_root(op, variance) * parameter(1);
  // Doubles have digits to spare, so they need no pass that centres them.
  op.result(x.dtype() == DType::kFloat64 ? x.apply("MulAdd", {factor, parameter(2) - mean * factor})
                                         : (x - mean) * factor + parameter(2));
}

void expand_layer_norm(Expansion& op) {
  const Moments row(op.in(0), axes_from(op.axis(-1), op.rank(0)));
  const Term inverse = inverse_root(op, row.variance);
  op.result(row.centred * inverse * op.in(1) + op.in(2));
  op.result(row.mean, 1);
  op.result(inverse, 2);
}

Term rms_norm(const Args& args, const Term& x, int64_t axis, const Term& scale, float epsilon) {
  const Term inverse =
      inverse_root(args, (x * x).reduce("ReduceMean", axes_from(axis, x.rank())), epsilon);
  return (x * inverse).cast(scale.dtype()) * scale;
}

void expand_rms_norm(Expansion& op) {
  op.result(rms_norm(op, op.in(0), op.axis(-1), op.in(1), 1e-5F));
}

DType check_skip_norm(const Args& args, size_t output) {
  require_support(output == 0 || output == 3, "the outputs of mean and deviation");
  return args.dtype(0);
}

template <bool kIsRms>
void expand_skip_norm(Expansion& op) {
  constexpr float kEpsilon = 1e-12F;
  const Term sum = op.in(0) + op.in(kIsRms ? 3 : 4) + op.in(1);
  op.result(kIsRms ? rms_norm(op, sum, sum.rank() - 1, op.in(2), kEpsilon)
                   : sum.apply("LayerNormalization", {op.in(2), op.in(3)},
                               {{"epsilon", op.real("epsilon", kEpsilon)}}));
  op.result(sum, 3);
}

/// InstanceNormalization has a group for each channel.
void expand_group_norm(Expansion& op) {
  const Shape shape = op.shape(0);
  require(shape.size() >= 2, "the input must have a rank of 2 or more");
  const int64_t groups = op.integer("num_groups", std::max<int64_t>(shape[1], 1));
  require(groups >= 1 && shape[1] % groups == 0, "{} channels do not divide into {} groups",
          shape[1], groups);
  const int64_t members = shape[1] / groups;
  const Term x =
      op.in(0).reshape({shape[0], groups, members, element_count(std::span(shape).subspan(2))});
  // Opset 18 has one scale for each group, and later ones have one for each channel.
  const auto parameter = [&](size_t input) {
    return op.in(input).reshape({groups, op.in(input).count() == groups ? 1 : members, 1});
  };
  // Over pixels first, which suits channels-last data as it lies.
  const Ints within_group = members > 1 ? Ints{2} : Ints{};
  const Term means = x.reduce("ReduceMean", {3});
  const Term mean = means.reduce("ReduceMean", within_group);
  Term variance = x.reduce("ReduceVariance", {3}).reduce("ReduceMean", within_group);
  if (members > 1) variance = variance + means.reduce("ReduceVariance", within_group);
  const Shape by_channel = means.shape();
  const Term factor = (inverse_root(op, variance) * parameter(1)).broadcast_to(by_channel);
  op.result(x.apply("MulAdd", {factor, parameter(2) - mean * factor}).reshape(shape));
}

void expand_mean_variance_norm(Expansion& op) {
  const Moments moments(op.in(0), op.attributes().get<Ints>("axes", {0, 2, 3}));
  op.result(moments.centred / (moments.variance.apply("Sqrt") + 1e-9));
}

void expand_lp_norm(Expansion& op) {
  const int64_t p = op.integer("p", 2);
  require(p == 1 || p == 2, "p must be 1 or 2, but is {}", p);
  const Term norm = op.in(0).reduce(p == 1 ? "ReduceL1" : "ReduceL2", {op.axis(-1)});
  op.result(op.in(0) / norm.number(1).where(norm.apply("Equal", {norm.number(0)}), norm));
}

void expand_local_response_norm(Expansion& op) {
  const Term x = op.in(0);
  const int64_t size = op.attributes().get<int64_t>("size");
  require(size >= 1, "the size must be positive");
  const int64_t channels = x.size(1);
  const int64_t before = std::min((size - 1) / 2, channels);
  const int64_t after = std::min(size / 2, channels);
  require_support(before + after < 4096, "a size above 4096");
  const Term squares = (x * x).pad(1, before, after);
  Term sum;
  for (int64_t first = 0; first <= before + after; ++first) {
    sum = squares.slice(1, {first, first + channels}) + sum;
  }
  const Term base =
      sum * (op.real("alpha", 1e-4F) / static_cast<double>(size)) + op.real("bias", 1);
  op.result(x * (base.apply("Log") * -op.real("beta", 0.75F)).apply("Exp"));
}

/// Softmax and its relatives, along the one axis that `compute` is given.
template <Term (*kCompute)(Expansion&, const Term&, int64_t)>
void expand_along_axis(Expansion& op) {
  const int axis = softmax_axis(op);
  const Shape shape = op.shape(0);
  Shape merged = shape;
  if (op.opset() < 13) {
    merged.resize(axis + 1);
    merged[axis] = element_count(std::span(shape).subspan(axis));
  }
  op.result(kCompute(op, op.in(0).reshape(merged), axis).reshape(shape));
}

Term softmax(Expansion& /*op*/, const Term& x, int64_t axis) {
  const Term powers = (x - x.reduce("ReduceMax", {axis})).apply("Exp");
  return powers / powers.reduce("ReduceSum", {axis});
}

Term log_softmax(Expansion& /*op*/, const Term& x, int64_t axis) {
  const Term shifted = x - x.reduce("ReduceMax", {axis});
  return shifted - shifted.apply("Exp").reduce("ReduceSum", {axis}).apply("Log");
}

Term hardmax(Expansion& op, const Term& x, int64_t axis) {
  const Term positions = op.count_to(x.size(axis)).along(axis, x.rank());
  return x.apply("ArgMax", {}, {{"axis", axis}}).apply("Equal", {positions});
}

Operator rms_entry(std::string_view name) {
  return {.name = name,
          .min_inputs = 2,
          .attributes = "axis epsilon stash_type",
          .types = kReal,
          .own_types = {1},
          .check = [](const Args& args, size_t) { return args.dtype(1); },
          .expand = expand_rms_norm};
}

}  // namespace

Family normalizations() {
  return {
      {.name = "BatchNormalization",
       .min_inputs = 5,
       .max_outputs = 5,
       .attributes = "consumed_inputs epsilon is_test momentum spatial training_mode",
       .types = kReal,
       .own_types = {1, 2, 3, 4},
       .check = check_batch_norm,
       .infer = infer_batch_norm,
       .lower = lower_batch_norm,
       .expand = expand_batch_norm,
       .expands_if = batch_norm_needs_expansion,
       .takes_activation = true},
      {.name = "LayerNormalization",
       .min_inputs = 2,
       .max_inputs = 3,
       .max_outputs = 3,
       .attributes = "axis epsilon stash_type",
       .types = kReal,
       .check = check_layer_norm,
       .infer = same_shape,
       .lower = lower_layer_norm,
       .expand = expand_layer_norm,
       .expands_if = layer_norm_needs_expansion},
      rms_entry("RMSNormalization"),
      rms_entry("SimplifiedLayerNormalization"),
      {.name = "com.microsoft.SkipLayerNormalization",
       .min_inputs = 3,
       .max_inputs = 5,
       .max_outputs = 4,
       .attributes = "epsilon",
       .types = kReal,
       .check = check_skip_norm,
       .expand = expand_skip_norm<false>},
      {.name = "com.microsoft.SkipSimplifiedLayerNormalization",
       .min_inputs = 3,
       .max_inputs = 4,
       .max_outputs = 4,
       .attributes = "epsilon",
       .types = kReal,
       .check = check_skip_norm,
       .expand = expand_skip_norm<true>},
      {.name = "InstanceNormalization",
       .min_inputs = 3,
       .attributes = "epsilon",
       .types = kReal,
       .expand = expand_group_norm},
      {.name = "GroupNormalization",
       .min_inputs = 3,
       .attributes = "epsilon num_groups stash_type",
       .types = kReal,
       .expand = expand_group_norm},
      {.name = "MeanVarianceNormalization",
       .attributes = "axes",
       .types = kReal,
       .expand = expand_mean_variance_norm},
      {.name = "LpNormalization", .attributes = "axis p", .types = kReal, .expand = expand_lp_norm},
      {.name = "LRN",
       .attributes = "alpha beta bias size",
       .types = kReal,
       .expand = expand_local_response_norm},
      {.name = "Softmax",
       .attributes = "axis",
       .types = kReal,
       .infer = infer_softmax,
       .lower = lower_softmax,
       .expand = expand_along_axis<softmax>,
       .expands_if = unless_float32},
      {.name = "LogSoftmax",
       .attributes = "axis",
       .types = kReal,
       .expand = expand_along_axis<log_softmax>},
      {.name = "Hardmax",
       .attributes = "axis",
       .types = kReal,
       .expand = expand_along_axis<hardmax>},
  };
}

}  // namespace smalti::ops
