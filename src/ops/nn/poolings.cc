#include <cmath>

#include "base/shape.h"
#include "kernels/panels.h"
#include "kernels/pooling.h"
#include "ops/framework/expansion.h"
#include "ops/framework/families.h"
#include "ops/framework/lowering.h"
#include "ops/math/elementwise.h"
#include "ops/nn/windows.h"

namespace smalti::ops {
namespace {

using kernels::Pooling;

kernels::Window pooling_window(const Args& args) {
  return read_window(args, args.attributes().get<Ints>("kernel_shape"));
}

Shapes infer_pool(const Args& args) {
  const kernels::Window window = pooling_window(args);
  return {window_output_shape(args, window, args.shape(0)[1])};
}

void lower_pool(Lowering& op) {
  const Pooling kind = op.node().op == "MaxPool"      ? Pooling::kMax
                       : op.flag("count_include_pad") ? Pooling::kAverageWithPadding
                                                      : Pooling::kAverage;
  const kernels::Window window = pooling_window(op);
  const AxisOrder order = channels_last(op.rank(0));
  // Only narrow_storage makes uint16 here, which holds bfloat16.
  const bool is_stored = op.dtype(0) == DType::kUint8 || op.dtype(0) == DType::kUint16;
  const bool is_bytes = !is_stored && unless_float32(op);
  const bool is_narrow = op.shape(0)[1] < kernels::lanes();
  View x = op.pitched_input(0, order);
  if (is_bytes) x = cast(op, x, DType::kFloat32);
  if ((is_bytes || is_narrow) && !x.is_dense(order)) x = op.copy(x, order);
  const View y =
      is_bytes ? op.temporary(DType::kFloat32, op.output_shape(), order) : op.pitched_output(order);
  op.emit({.kernel = "pool",
           .operands = {x, y},
           .cost = {static_cast<double>(y.size()) * static_cast<double>(window.taps())},
           .work = work::Pool{kind, window},
           .run = [=, input = Images(0, x), output = Images(1, y), channels = x.shape[1],
                   rows = x.shape[0] * window.y.output](const Call& call) {
             call.split(rows, [&](Range range) {
               if (is_stored)
                 return kernels::pool_stored(window, channels, input.stored(call),
                                             output.stored(call), range);
               kernels::pool(kind, window, channels, input.in(call), output.in(call), range);
             });
           }});
  if (is_bytes) op.alias(0, cast(op, y, op.dtype(0)));
}

std::vector<kernels::WindowAxis> axes_of(const Args& args) {
  return read_window_axes(args, args.attributes().get<Ints>("kernel_shape"));
}

/// Pools one axis at a time, which gives the same maximum or mean. Channels stay innermost.
Term pool_by_axes(Term x, std::string_view name, std::span<const kernels::WindowAxis> axes,
                  bool rounds_up, bool counts_padding) {
  x = x.move_axis(1, -1);
  for (size_t i = 0; i < axes.size(); ++i) {
    const kernels::WindowAxis& axis = axes[i];
    Shape shape = x.shape();
    const std::span sizes = shape;
    const Shape image = {element_count(sizes.first(i + 1)), axis.input,
                         element_count(sizes.subspan(i + 2, axes.size() - i - 1)), shape.back()};
    shape[i + 1] = axis.output;
    x = x.reshape(image).move_axis(3, 1).apply(
        name, {},
        {{"kernel_shape", Ints{axis.kernel, 1}},
         {"strides", Ints{axis.stride, 1}},
         {"dilations", Ints{axis.dilation, 1}},
         {"pads", Ints{axis.pad_before, 0, axis.pad_after, 0}},
         {"ceil_mode", int64_t{rounds_up}},
         {"count_include_pad", int64_t{counts_padding}}});
    x = x.move_axis(1, 3).reshape(shape);
  }
  return x.move_axis(-1, 1);
}

bool needs_expansion(const Args& args) { return args.rank(0) > 4 || args.has_output(1); }

void expand_pool(Expansion& op) {
  const Term x = op.in(0).cast(DType::kFloat32);
  const bool rounds_up = auto_pad_of(op) == kNotSet && op.flag("ceil_mode");
  op.result(pool_by_axes(x, op.node().op, axes_of(op), rounds_up, op.flag("count_include_pad")));
  if (op.has_output(1)) op.result(op.add("MaxPoolIndices", {&x, 1}, op.attributes()), 1);
}

void expand_norm_pool(Expansion& op) {
  std::vector<kernels::WindowAxis> axes = axes_of(op);
  double taps = 1;
  for (kernels::WindowAxis& axis : axes) {
    // With a last window's overhang as padding too, every mean is over the whole kernel.
    axis.pad_after =
        std::max<int64_t>(axis.position(axis.output - 1, axis.kernel - 1) + 1 - axis.input, 0);
    taps *= static_cast<double>(axis.kernel);
  }
  const Term x = op.in(0);
  const auto p = static_cast<double>(op.integer("p", 2));
  const Term mean =
      pool_by_axes(x.apply("Abs").apply("Pow", {x.number(p)}), "AveragePool", axes, false, true);
  op.result((mean * taps).apply("Pow", {x.number(1 / p)}));
}

Shapes infer_indices(const Args& args) {
  Shape shape = args.shape(0);
  const auto axes = axes_of(args);
  for (size_t i = 0; i < axes.size(); ++i) shape[2 + i] = axes[i].output;
  return {shape};
}

/// Finds the first maximum of each window, in row-major planes.
struct Search {
  std::vector<kernels::WindowAxis> axes;
  Strides inputs;
  /// How positions are numbered in the result.
  Strides reported;

  struct Found {
    float value = 0;
    int64_t index = -1;
  };
  /// Along one axis, the positions of a window's first tap inside the image, and of its end.
  using Spans = std::vector<Range>;

  void visit(const float* at, const Spans& spans, size_t axis, int64_t index, Found& found) const {
    for (int64_t i = spans[axis].begin; i < spans[axis].end; i += axes[axis].dilation) {
      const float* tap = at + i * inputs[axis];
      if (axis + 1 < axes.size()) {
        visit(tap, spans, axis + 1, index + i * reported[axis], found);
      } else {
        const bool wins = found.index < 0 || *tap > found.value;
        found = {wins ? *tap : found.value, wins ? index + i * reported[axis] : found.index};
      }
    }
  }

  /// Writes the windows from `axis` on, and returns the end of those.
  int64_t* sweep(const float* x, int64_t plane, Spans& spans, size_t axis, int64_t* y) const {
    if (axis == axes.size()) {
      Found found;
      visit(x + plane, spans, 0, plane, found);
      *y = found.index;
      return y + 1;
    }
    for (int64_t out = 0; out < axes[axis].output; ++out) {
      const Range taps = axes[axis].taps_inside(out);
      spans[axis] = {axes[axis].position(out, taps.begin), axes[axis].position(out, taps.end)};
      y = sweep(x, plane, spans, axis + 1, y);
    }
    return y;
  }
};

void lower_indices(Lowering& op) {
  const Shape from(op.shape(0).begin() + 2, op.shape(0).end());
  const Shape to(op.output_shape().begin() + 2, op.output_shape().end());
  const AxisOrder forward = row_major(from.size());
  const AxisOrder order =
      op.flag("storage_order") ? AxisOrder(forward.rbegin(), forward.rend()) : forward;
  const Search search = {axes_of(op), dense_strides(from, forward), dense_strides(from, order)};
  const View y = op.output(0, row_major(op.rank(0)));
  op.emit({.kernel = "pool indices",
           .operands = {op.dense_input(0), y},
           .run = [=, count = y.size(), inputs = element_count(from),
                   outputs = element_count(to)](const Call& call) {
             call.split(count / outputs, [&](Range planes) {
               Search::Spans spans(search.axes.size());
               for (int64_t i = planes.begin; i < planes.end; ++i)
                 search.sweep(call.at(0), i * inputs, spans, 0, call.at<int64_t>(1) + i * outputs);
             });
           }});
}

void expand_unpool(Expansion& op) {
  const Ints kernel = window_list(op, "kernel_shape", std::max<int64_t>(op.rank(0) - 2, 1), 1);
  require(op.rank(0) >= 3, "the input must have a rank of 3 or more");
  const Ints strides = window_list(op, "strides", kernel.size(), 1);
  const Ints pads = window_list(op, "pads", 2 * kernel.size(), 0);
  Shape shape = op.shape(0);
  for (size_t i = 0; i < kernel.size(); ++i) {
    shape[2 + i] = (shape[2 + i] - 1) * strides[i] + kernel[i] - pads[i] - pads[kernel.size() + i];
  }
  const Term x = op.in(0);
  const Term zeros = x.number(0).broadcast_to({element_count(shape)});
  Term y = zeros.apply("ScatterElements", {op.in(1).reshape({x.count()}), x.reshape({x.count()})})
               .reshape(shape);
  const Shape wanted = op.has(2) ? op.ints(2) : shape;
  require(wanted.size() == shape.size(), "the output's shape must have {} entries", shape.size());
  element_count(wanted);
  for (int64_t axis = 0; axis < y.rank(); ++axis) y = y.pad(axis, 0, wanted[axis] - shape[axis]);
  op.result(y);
}

}  // namespace

Family poolings() {
  return {
      {.name = "MaxPool",
       .max_outputs = 2,
       .attributes = "auto_pad ceil_mode dilations kernel_shape pads storage_order strides",
       .types = kFloat | kBytes,
       .check = check_window,
       .infer = infer_pool,
       .lower = lower_pool,
       .expand = expand_pool,
       .expands_if = needs_expansion},
      {.name = "AveragePool",
       .attributes = "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
       .types = kFloat,
       .check = check_window,
       .infer = infer_pool,
       .lower = lower_pool,
       .expand = expand_pool,
       .expands_if = needs_expansion},
      {.name = "LpPool",
       .attributes = "auto_pad ceil_mode dilations kernel_shape p pads strides",
       .types = kFloat,
       .check = check_window,
       .expand = expand_norm_pool},
      {.name = "MaxPoolIndices",
       .check = always<DType::kInt64>,
       .infer = infer_indices,
       .lower = lower_indices,
       .internal = true},
      {.name = "MaxUnpool",
       .min_inputs = 2,
       .max_inputs = 3,
       .attributes = "kernel_shape pads strides",
       .types = kReal,
       .own_types = {1},
       .static_inputs = {2},
       .check = check_indices,
       .expand = expand_unpool},
  };
}

}  // namespace smalti::ops
