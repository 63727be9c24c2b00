#include <cmath>
#include <utility>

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

/// Vectors then run along rows, and find a result for every position, whatever the stride.
bool suits_planes(const kernels::WindowAxis& x) {
  return x.input >= 32 && x.stride <= 2 && x.kernel * x.dilation <= 64;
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
  // Planes can be pooled as they lie, but a mean's bits would then depend on the layout.
  const bool is_planar = kind == Pooling::kMax && !unless_float32(op) && op.backend().is_cpu() &&
                         suits_planes(window.x) && op.input(0).is_dense(row_major(op.rank(0)));
  const auto as_images = [](const View& planes) {
    Shape shape = planes.shape;
    shape[0] *= std::exchange(shape[1], 1);
    return planes.reshaped(shape).value();
  };
  View x = is_planar ? as_images(op.input(0)) : op.pitched_input(0, order);
  if (is_bytes) x = cast(op, x, DType::kFloat32);
  if ((is_bytes || is_narrow) && !x.is_dense(order)) x = op.copy(x, order);
  const View y = is_planar  ? as_images(op.output(0, row_major(x.rank())))
                 : is_bytes ? op.temporary(DType::kFloat32, op.output_shape(), order)
                            : op.pitched_output(order);
  op.emit({.kernel = "pool",
           .operands = {x, y},
           .cost = {static_cast<double>(y.size()) * static_cast<double>(window.taps())},
           .work = work::Pool{kind, window},
           .run = [=, input = Images(0, x), output = Images(1, y), channels = x.shape[1],
                   rows = x.shape[0] * window.y.output](const Call& call) {
             call.split(rows, [&](Range range) {
               kernels::pool(kind, window, channels, input.stored(call), output.stored(call),
                             range);
             });
           }});
  if (is_bytes) op.alias(0, cast(op, y, op.dtype(0)));
}

std::vector<kernels::WindowAxis> axes_of(const Args& args) {
  return read_window_axes(args, args.attributes().get<Ints>("kernel_shape"));
}

/// Pools one axis at a time, and the last two together, which gives the same maximum or mean.
Term pool_by_axes(Term x, std::string_view name, std::vector<kernels::WindowAxis> axes,
                  bool rounds_up, bool counts_padding) {
  Shape result = x.shape();
  for (size_t i = 0; i < axes.size(); ++i) result[2 + i] = axes[i].output;
  if (axes.size() == 1) axes.insert(axes.begin(), kernels::WindowAxis{});
  // Channels stay innermost, unless they are too few for a vector.
  Shape shape = x.size(1) < 8 ? Shape{result[0] * result[1], 1} : Shape{result[0], result[1]};
  for (const kernels::WindowAxis& axis : axes) shape.push_back(axis.input);
  x = x.reshape(shape).move_axis(1, -1);
  for (size_t i = 0; i + 1 < axes.size(); ++i) {
    const bool takes_two = i + 2 == axes.size();
    const kernels::WindowAxis down = axes[i],
                              across = takes_two ? axes.back() : kernels::WindowAxis{};
    shape = x.shape();
    const std::span sizes = shape;
    const Shape image = {element_count(sizes.first(i + 1)), down.input, across.input,
                         element_count(sizes.subspan(i + 2 + takes_two))};
    shape[i + 1] = down.output;
    if (takes_two) shape[i + 2] = across.output;
    x = x.reshape(image).move_axis(3, 1).apply(
        name, {},
        {{"kernel_shape", Ints{down.kernel, across.kernel}},
         {"strides", Ints{down.stride, across.stride}},
         {"dilations", Ints{down.dilation, across.dilation}},
         {"pads", Ints{down.pad_before, across.pad_before, down.pad_after, across.pad_after}},
         {"ceil_mode", int64_t{rounds_up}},
         {"count_include_pad", int64_t{counts_padding}}});
    x = x.move_axis(1, 3).reshape(shape);
  }
  return x.move_axis(-1, 1).reshape(result);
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

/// Finds the first maximum of each window, in channels-last images.
struct Search {
  std::vector<kernels::WindowAxis> axes;
  int64_t channels;
  /// The input's strides, and those by which the result numbers its positions.
  Strides inputs;
  Strides reported;

  struct Tap {
    int64_t offset = 0;
    int64_t index = 0;
  };
  /// For each axis, one window's taps along all that come before it.
  using Taps = std::vector<std::vector<Tap>>;

  /// Writes the windows at these outputs of `axis`, and returns the end of those.
  int64_t* sweep(const float* x, Taps& taps, size_t axis, Range outputs, int64_t* y) const {
    std::vector<Tap>& window = taps[axis + 1];
    for (int64_t out = outputs.begin; out < outputs.end; ++out) {
      const Range inside = axes[axis].taps_inside(out);
      window.clear();
      for (const Tap tap : taps[axis]) {
        for (int64_t i = inside.begin; i < inside.end; ++i) {
          const int64_t at = axes[axis].position(out, i);
          window.push_back(
              {tap.offset + at * inputs[2 + axis], tap.index + at * reported[2 + axis]});
        }
      }
      y = axis + 1 < axes.size() ? sweep(x, taps, axis + 1, {0, axes[axis + 1].output}, y)
                                 : choose(x, window, y);
    }
    return y;
  }

  int64_t* choose(const float* x, std::span<const Tap> window, int64_t* y) const {
    if (window.empty()) return std::fill_n(y, channels, -1);
    for (int64_t channel = 0; channel < channels; ++channel, ++x) {
      float most = x[window[0].offset];
      int64_t index = window[0].index;
      for (const Tap tap : window.subspan(1)) {
        index += (tap.index - index) * (x[tap.offset] > most);  // A branch would be mispredicted.
        most = std::max(most, x[tap.offset]);
      }
      *y++ = channel * reported[1] + index;
    }
    return y;
  }
};

void lower_indices(Lowering& op) {
  const AxisOrder layout = channels_last(op.rank(0));
  const View x = op.dense_input(0, layout), y = op.output(0, layout);
  AxisOrder numbering = row_major(x.rank());
  if (op.flag("storage_order")) std::reverse(numbering.begin() + 2, numbering.end());
  const Search search = {axes_of(op), x.shape[1], dense_strides(x.shape, layout),
                         dense_strides(x.shape, numbering)};
  op.emit({.kernel = "pool indices",
           .operands = {x, y},
           .run = [=, rows = y.shape[2], count = y.shape[0] * y.shape[2],
                   size = y.size()](const Call& call) {
             call.split(count, [&](Range range) {
               Search::Taps taps(search.axes.size() + 1);
               for (int64_t row = range.begin; row < range.end; ++row) {
                 const int64_t image = row / rows;
                 taps[0] = {{image * search.inputs[0], image * search.reported[0]}};
                 search.sweep(call.at(0), taps, 0, {row % rows, row % rows + 1},
                              call.at<int64_t>(1) + row * (size / count));
               }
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
