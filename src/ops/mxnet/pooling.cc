// Average pooling to a given size, whose windows differ in length and may overlap.
#include "kernels/reduction.h"
#include "ops/framework/families.h"
#include "ops/framework/lowering.h"

namespace smalti::ops {
namespace {

Shapes infer_adaptive(const Args& args) {
  require(args.rank(0) == 4, "the rank must be 4");
  const Shape& shape = args.shape(0);
  const Ints& sizes = args.attributes().get<Ints>("sizes");
  constexpr int64_t kMost = 1 << 28;  // keeps products of these far from overflow
  for (const int64_t size : {shape[2], shape[3], sizes[0], sizes[1]}) {
    require(size >= 1 && size <= kMost, "cannot pool from or to a size of {}", size);
  }
  return {{shape[0], shape[1], sizes[0], sizes[1]}};
}

View average_along(Lowering& op, const View& x, int axis) {
  const AxisOrder order = channels_last(4);
  Shape shape = x.shape;
  const int64_t count = shape[axis] = op.output_shape()[axis];
  View y = op.temporary(x.dtype, shape, order);
  const AroundAxes sizes(x.shape, order, axis, axis);
  op.emit({.kernel = "pool",
           .operands = {x, y},
           .cost = {static_cast<double>(x.size())},
           .run = [=](const Call& call) {
             call.split(sizes.outer * count, [&](Range range) {
               for (int64_t i = range.begin; i < range.end; ++i) {
                 const int64_t first = i % count * sizes.length / count;
                 const int64_t rows = ceil_div((i % count + 1) * sizes.length, count) - first;
                 kernels::sum_columns(
                     {call.at(0) + (i / count * sizes.length + first) * sizes.inner, sizes.inner},
                     rows, sizes.inner, static_cast<float>(rows), call.at(1) + i * sizes.inner);
               }
             });
           }});
  return y;
}

void lower_adaptive(Lowering& op) {
  op.alias(0, average_along(op, average_along(op, op.dense_input(0, channels_last(4)), 2), 3));
}

}  // namespace

Family mxnet_pooling() {
  return {{.name = "mxnet::AdaptiveAveragePool",
           .attributes = "sizes",
           .types = kFloat,
           .infer = infer_adaptive,
           .lower = lower_adaptive}};
}

}  // namespace smalti::ops
