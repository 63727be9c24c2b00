#include "kernels/pooling.h"
#include "ops/families.h"
#include "ops/lowering.h"
#include "ops/windows.h"

namespace smalti::ops {
namespace {

using kernels::Pooling;

kernels::Window window_of(const Args& args) {
  return read_window(args, args.attributes().get<Ints>("kernel_shape"));
}

DType check_pool(const Args& args, size_t /*output*/) {
  check_window(args);
  require_support(!args.has_output(1), "the output of indices");
  return args.dtype(0);
}

Shapes infer_pool(const Args& args) {
  const kernels::Window window = window_of(args);
  return {window_output_shape(args, window, args.shape(0)[1])};
}

void lower_pool(Lowering& op) {
  const Pooling kind = op.node().op == "MaxPool"      ? Pooling::kMax
                       : op.flag("count_include_pad") ? Pooling::kAverageWithPadding
                                                      : Pooling::kAverage;
  const kernels::Window window = window_of(op);
  const View x = op.pitched_input(0, channels_last(op.rank(0)));
  const View y = op.pitched_output(channels_last(op.rank(0)));
  op.emit({.kernel = "pool",
           .operands = {x, y},
           .cost = {static_cast<double>(y.size()) * static_cast<double>(window.taps())},
           .run = [=, input = Images(0, x), output = Images(1, y), channels = x.shape[1],
                   rows = x.shape[0] * window.y.output](const Call& call) {
             call.split(rows, [&](Range range) {
               kernels::pool(kind, window, channels, input.in(call), output.in(call), range);
             });
           }});
}

}  // namespace

Family poolings() {
  return {
      {.name = "MaxPool",
       .max_outputs = 2,
       .attributes = "auto_pad ceil_mode dilations kernel_shape pads storage_order strides",
       .types = kFloat,
       .check = check_pool,
       .infer = infer_pool,
       .lower = lower_pool},
      {.name = "AveragePool",
       .attributes = "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
       .types = kFloat,
       .check = check_pool,
       .infer = infer_pool,
       .lower = lower_pool},
  };
}

}  // namespace smalti::ops
