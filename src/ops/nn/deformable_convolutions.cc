// DeformConv as a sampling of every tap's place, and a pointwise convolution of the samples.
#include <bit>

#include "ops/framework/expansion.h"
#include "ops/framework/families.h"
#include "ops/nn/windows.h"

namespace smalti::ops {
namespace {

/// Where each tap lies along an axis before it is moved, as [kernel, outputs].
Term places_along(Expansion& op, const kernels::WindowAxis& axis) {
  const auto steps = [&](int64_t count, int64_t step) {
    return op.count_to(count).cast(DType::kFloat32) * static_cast<double>(step);
  };
  return steps(axis.kernel, axis.dilation).unsqueeze(1) + steps(axis.output, axis.stride) -
         static_cast<double>(axis.pad_before);
}

void expand_deformable(Expansion& op) {
  const Shape x = op.shape(0), weights = op.shape(1);
  if (x.size() != 4 || weights.size() != 4)
    fail<UnsupportedError>("only images of two axes are supported");
  const kernels::Window window = read_window(op, {weights[2], weights[3]});
  const int64_t groups = op.integer("offset_group", 1), taps = window.taps();
  require(groups > 0 && groups <= x[1] && x[1] % groups == 0,
          "{} channels do not divide into {} groups", x[1], groups);
  const Shape moves = {x[0], groups * taps * 2, window.y.output, window.x.output};
  require(op.shape(2) == moves, "the offsets must have the shape {}", to_string(moves));

  const int64_t images = x[0] * groups, pixels = window.output_pixels();
  const Term offsets =
      op.in(2).reshape({images, weights[2], weights[3], 2, window.y.output, window.x.output});
  // GridSample's coordinates run from -1 at the first pixel's outer edge to 1 at the last one's.
  // With sides that are powers of two, whole pixels keep their very places.
  const auto side = [](int64_t size) {
    return static_cast<int64_t>(std::bit_ceil<uint64_t>(size));
  };
  const auto coordinate = [&](int64_t index, const kernels::WindowAxis& axis, const Shape& spread) {
    const Term place =
        offsets.slice(3, {index, index + 1}) + places_along(op, axis).reshape(spread);
    return ((place * 2 + 1) / static_cast<double>(side(axis.input)) - 1)
        .reshape({images, taps, pixels, 1});
  };
  const Term grid = coordinate(1, window.x, {weights[3], 1, 1, window.x.output})
                        .concat(3, coordinate(0, window.y, {weights[2], 1, 1, window.y.output, 1}));
  Term samples = op.in(0)
                     .reshape({images, x[1] / groups, x[2], x[3]})
                     .pad(2, 0, side(x[2]) - x[2])
                     .pad(3, 0, side(x[3]) - x[3])
                     .apply("GridSample", {grid});
  if (op.has(4)) samples = samples * op.in(4).reshape({images, 1, taps, pixels});
  const Term filters = op.shared("pointwise", {op.in(1)}, [&] {
    return op.in(1).reshape({weights[0], weights[1] * taps, 1, 1});
  });
  op.result(samples.reshape({x[0], x[1] * taps, window.y.output, window.x.output})
                .apply("Conv", {filters, op.in(3)}, {{"group", op.integer("group", 1)}}));
}

}  // namespace

Family deformable_convolutions() {
  return {{.name = "DeformConv",
           .min_inputs = 3,
           .max_inputs = 5,
           .attributes = "dilations group kernel_shape offset_group pads strides",
           .types = kFloat,
           .check = check_window,
           .expand = expand_deformable}};
}

}  // namespace smalti::ops
