#include <cmath>

#include "kernels/reduction.h"
#include "ops/elementwise.h"
#include "ops/families.h"

namespace smalti::ops {
namespace {

DType check_batch_norm(const Args& args, size_t output) {
  require_support(output == 0 && !args.flag("training_mode"), "training mode");
  require_support(args.flag("spatial", true), "spatial=0");
  return args.dtype(0);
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
  op.emit({.kernel = "statistics",
           .operands = {scale, shift, op.dense_input(1), op.dense_input(2), op.dense_input(3),
                        op.dense_input(4)},
           .run = [channels, epsilon = op.real("epsilon", 1e-5F)](const Call& call) {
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
    Order order = op.input(0).order();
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
           .run = [width = io.columns, rows = io.y.size() / io.columns](const Call& call) {
             call.split(rows, [&](Range range) {
               kernels::softmax({call.at(0) + range.begin * width, width},
                                {call.at(1) + range.begin * width, width}, range.size(), width);
             });
           }});
}

DType check_layer_norm(const Args& args, size_t output) {
  require_support(output == 0, "the outputs of mean and deviation");
  return args.dtype(0);
}

Shape normalized_shape(const Args& args) {
  const Shape& shape = args.shape(0);
  return {shape.begin() + normalize_axis(args.integer("axis", -1), args.rank(0)), shape.end()};
}

Shapes infer_layer_norm(const Args& args) {
  const Shape row = normalized_shape(args);
  for (size_t input = 1; input < args.count(); ++input) {
    require_support(!args.has(input) || broadcast_shapes(row, args.shape(input)) == row,
                    "a scale or bias that varies by row is not supported");
  }
  return {args.shape(0)};
}

void lower_layer_norm(Lowering& op) {
  const Shape row = normalized_shape(op);
  const auto parameter = [&](size_t input) {
    if (!op.has(input) || op.shape(input) == row) return op.dense_input(input);
    return op.copy(op.input(input).broadcast_to(row), row_major(row.size()));
  };
  const auto rank = static_cast<int>(op.rank(0));
  const AlongRows io(op, rank - static_cast<int>(row.size()), rank - 1);
  op.emit({.kernel = "layer norm",
           .operands = {io.x, io.y, parameter(1), parameter(2)},
           .cost = {8.0 * static_cast<double>(io.y.size())},
           .run = [width = io.columns, rows = io.y.size() / io.columns,
                   epsilon = op.real("epsilon", 1e-5F)](const Call& call) {
             call.split(rows, [&](Range range) {
               kernels::layer_norm({call.at(0) + range.begin * width, width}, call.at(2),
                                   call.at(3), epsilon, {call.at(1) + range.begin * width, width},
                                   range.size(), width);
             });
           }});
}

}  // namespace

Family normalizations() {
  return {
      {.name = "BatchNormalization",
       .min_inputs = 5,
       .max_outputs = 5,
       .attributes = "consumed_inputs epsilon is_test momentum spatial training_mode",
       .types = kFloat,
       .check = check_batch_norm,
       .infer = infer_batch_norm,
       .lower = lower_batch_norm,
       .takes_activation = true},
      {.name = "LayerNormalization",
       .min_inputs = 2,
       .max_inputs = 3,
       .max_outputs = 3,
       .attributes = "axis epsilon stash_type",
       .types = kFloat,
       .check = check_layer_norm,
       .infer = infer_layer_norm,
       .lower = lower_layer_norm},
      {.name = "Softmax",
       .attributes = "axis",
       .types = kFloat,
       .infer = infer_softmax,
       .lower = lower_softmax},
  };
}

}  // namespace smalti::ops
