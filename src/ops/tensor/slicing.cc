// Cutting tensors along axes, and putting them together.
#include "ops/tensor/slicing.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/shape.h"
#include "ops/framework/families.h"
#include "ops/framework/lowering.h"
#include "ops/framework/visit.h"

namespace smalti::ops {
namespace {

std::vector<int> axes_or_first(const Args& args, size_t input, size_t count) {
  Ints first(count);
  std::iota(first.begin(), first.end(), 0);
  return normalize_axes(args.ints(input, "axes").value_or(first), args.rank(0));
}

Shapes infer_slice(const Args& args) {
  Shape shape;
  for (const AxisSlice& slice : read_slice(args)) shape.push_back(slice.count);
  return {shape};
}

void lower_slice(Lowering& op) {
  View view = op.input(0);
  const std::vector<AxisSlice> slices = read_slice(op);
  for (size_t axis = 0; axis < slices.size(); ++axis) {
    view.offset += slices[axis].start * view.strides[axis];
    view.strides[axis] *= slices[axis].step;
    view.shape[axis] = slices[axis].count;
  }
  op.alias(0, view);
}

int split_axis(const Args& args) { return normalize_axis(args.integer("axis", 0), args.rank(0)); }

Ints split_sizes(const Args& args) {
  const int64_t length = args.shape(0)[split_axis(args)];
  const auto parts = static_cast<int64_t>(args.output_count());
  Ints sizes = args.ints(1, "split").value_or(Ints{});
  if (sizes.empty()) {
    sizes.assign(parts, args.opset() >= 18 ? ceil_div(length, parts) : length / parts);
    if (args.opset() >= 18) sizes.back() = length - sizes[0] * (parts - 1);
  }
  int64_t left = length;
  for (const int64_t size : sizes) left = size >= 0 && size <= left ? left - size : -1;
  if (left != 0 || std::ssize(sizes) != parts) {
    fail("cannot split {} into {} outputs of sizes {}", length, parts, to_string(sizes));
  }
  return sizes;
}

Shapes infer_split(const Args& args) {
  Shapes shapes;
  for (const int64_t size : split_sizes(args))
    shapes.emplace_back(args.shape(0))[split_axis(args)] = size;
  return shapes;
}

void lower_split(Lowering& op) {
  const Ints sizes = split_sizes(op);
  Range range;
  for (size_t output = 0; output < sizes.size(); ++output) {
    range = {range.end, range.end + sizes[output]};
    op.alias(output, op.input(0).sliced(split_axis(op), range));
  }
}

int concat_axis(const Args& args) {
  return normalize_axis(args.attributes().get<int64_t>("axis"), args.rank(0));
}

Shapes infer_concat(const Args& args) {
  const int axis = concat_axis(args);
  Shape shape = args.shape(0);
  for (size_t input = 1; input < args.count(); ++input) {
    Shape other = args.shape(input);
    const int64_t length =
        other.size() == shape.size() ? std::exchange(other[axis], shape[axis]) : 0;
    require(other == shape, "the inputs may differ only in axis {}", axis);
    shape[axis] += length;
    element_count(shape);
  }
  return {shape};
}

void lower_concat(Lowering& op) {
  const int axis = concat_axis(op);
  std::optional<View> whole = op.placed_output();
  if (!whole) {
    size_t largest = 0;
    for (size_t input = 1; input < op.count(); ++input) {
      if (op.shape(input)[axis] > op.shape(largest)[axis]) largest = input;
    }
    const View model = op.input(largest);
    const AxisOrder plain = row_major(model.rank());
    whole = op.output(0, model.is_dense(plain) ? plain : model.order());
  }
  Range range;
  for (size_t input = 0; input < op.count(); ++input) {
    range = {range.end, range.end + op.shape(input)[axis]};
    const View from = op.input(input);
    const View to = whole->sliced(axis, range);
    const bool in_place =
        from.buffer == to.buffer && from.offset == to.offset && from.strides == to.strides;
    if (!in_place) op.copy(from, to);
  }
}

Padding::Mode pad_mode(const Args& args) {
  return static_cast<Padding::Mode>(args.choice("mode", {"constant", "reflect", "edge", "wrap"}));
}

DType check_pad(const Args& args, size_t /*output*/) {
  pad_mode(args);
  return args.dtype(0);
}

Shapes infer_pad(const Args& args) {
  const Padding padding = read_padding(args);
  Shape shape = args.shape(0);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] += padding.before[axis] + padding.after[axis];
  }
  return {shape};
}

View reversed(View view, int axis) {
  view.offset += (view.shape[axis] - 1) * view.strides[axis];
  view.strides[axis] *= -1;
  return view;
}

/// Fills `y` along an axis, beyond its first `length` positions.
void extend(Lowering& op, const Padding& padding, const View& y, int axis, int64_t length) {
  const bool repeats = padding.mode == Padding::kEdge || length == 1;
  // What is filled is whole periods, so it can be doubled.
  for (int64_t filled = length; filled < y.shape[axis];) {
    View to = y.sliced(axis, {filled, y.shape[axis]});
    if (padding.mode == Padding::kConstant)
      return op.copy(op.constant_view(padding.value).broadcast_to(to.shape), to);
    if (repeats) return op.copy(y.sliced(axis, {length - 1, length}).broadcast_to(to.shape), to);
    const View from = padding.mode == Padding::kWrap
                          ? y.sliced(axis, {0, filled})
                          : reversed(y.sliced(axis, {0, filled - 1}), axis);
    const Range part = {0, std::min(from.shape[axis], to.shape[axis])};
    op.copy(from.sliced(axis, part), to.sliced(axis, part));
    filled += part.size();
  }
}

void lower_pad(Lowering& op) {
  Padding padding = read_padding(op);
  View x = op.input(0);
  const auto rank = static_cast<int>(x.rank());
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t begin = std::max<int64_t>(-padding.before[axis], 0);
    const int64_t end = x.shape[axis] + std::min<int64_t>(padding.after[axis], 0);
    x = x.sliced(axis, {begin, std::max(begin, end)});
    padding.before[axis] = std::max<int64_t>(padding.before[axis], 0);
  }
  const Shape& shape = op.output_shape();
  if (x.shape == shape) return op.alias(0, x);

  if (x.grid) padding.value.values<uint8_t>()[0] = static_cast<uint8_t>(x.grid.zero);
  const AxisOrder order = x.order();
  const View y = op.output(0, order);
  if (x.size() == 0) {
    require(padding.mode == Padding::kConstant, "there are no elements to repeat");
    return op.copy(op.constant_view(padding.value).broadcast_to(shape), y);
  }
  // From the inside out, each axis adds to the filled part.
  std::vector<View> parts = {y};
  for (const int axis : order) {
    const int64_t first = padding.before[axis];
    parts.push_back(parts.back().sliced(axis, {first, first + x.shape[axis]}));
  }
  op.copy(x, parts.back());
  for (int i = rank; i-- > 0;) {
    const int axis = order[i];
    const int64_t first = padding.before[axis], length = x.shape[axis];
    extend(op, padding, parts[i].sliced(axis, {first, shape[axis]}), axis, length);
    extend(op, padding, reversed(parts[i].sliced(axis, {0, first + length}), axis), axis, length);
  }
}

}  // namespace

std::vector<AxisSlice> read_slice(const Args& args) {
  const Ints starts = args.ints(1, "starts").value_or(Ints{});
  const Ints ends = args.ints(2, "ends").value_or(Ints{});
  const std::vector<int> axes = axes_or_first(args, 3, starts.size());
  const Ints steps = args.has(4) ? args.ints(4) : Ints(starts.size(), 1);
  require(
      ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
      "starts, ends, axes and steps must be equally long");

  std::vector<AxisSlice> slices;
  for (const int64_t length : args.shape(0)) slices.push_back({.count = length});
  for (size_t i = 0; i < axes.size(); ++i) {
    require(steps[i] != 0, "a step is 0");
    const int64_t length = args.shape(0)[axes[i]];
    if (length == 0) continue;
    const int64_t step = std::clamp(steps[i], -length, length);
    const int64_t last = step > 0 ? length : length - 1;
    const auto resolve = [&](int64_t position, int64_t least) {
      return std::clamp(position < 0 ? position + length : position, least, last);
    };
    const int64_t start = resolve(starts[i], 0);
    // Exporters write the largest integer for "to the end", whichever way the slice runs.
    const bool is_open = ends[i] == INT64_MAX || ends[i] == INT32_MAX;
    const int64_t end = step < 0 && is_open ? -1 : resolve(ends[i], step > 0 ? 0 : -1);
    const int64_t distance = std::max<int64_t>(step > 0 ? end - start : start - end, 0);
    slices[axes[i]] = {start, step, ceil_div(distance, std::abs(step))};
  }
  return slices;
}

Padding read_padding(const Args& args) {
  constexpr int64_t kMost = int64_t{1} << 40;  // keeps sums far from overflow
  const size_t rank = args.rank(0);
  Padding padding = {pad_mode(args), Ints(rank), Ints(rank), Tensor(args.dtype(0), {})};
  const Ints pads = args.ints(1, "pads").value_or(Ints{});
  const std::vector<int> axes = axes_or_first(args, 3, rank);
  require(pads.size() == 2 * axes.size(), "pads has {} entries, but {} are needed", pads.size(),
          2 * axes.size());
  for (size_t i = 0; i < pads.size(); ++i) {
    require(pads[i] >= -kMost && pads[i] <= kMost, "pads has the invalid entry {}", pads[i]);
    (i < axes.size() ? padding.before : padding.after)[axes[i % axes.size()]] = pads[i];
  }

  std::memset(padding.value.data(), 0, padding.value.size_bytes());
  if (args.has(2) && element_count(args.shape(2)) > 0) {
    require(args.dtype(2) == args.dtype(0), "the value must have the input's type");
    std::memcpy(padding.value.data(), args.constant(2)->tensor().data(),
                padding.value.size_bytes());
  } else if (const float* value = args.attributes().find<float>("value")) {
    visit(args.dtype(0),
          [&]<class T>(T /*zero*/) { padding.value.values<T>()[0] = convert<T>(*value); });
  }
  return padding;
}

Family slicing() {
  return {
      {.name = "Slice",
       .max_inputs = 5,
       .attributes = "axes ends starts",
       .static_inputs = {1, 2, 3, 4},
       .infer = infer_slice,
       .lower = lower_slice},
      {.name = "Split",
       .max_inputs = 2,
       .max_outputs = kUnbounded,
       .attributes = "axis num_outputs split",
       .static_inputs = {1},
       .infer = infer_split,
       .lower = lower_split},
      {.name = "Concat",
       .max_inputs = kUnbounded,
       .attributes = "axis",
       .infer = infer_concat,
       .lower = lower_concat},
      {.name = "Pad",
       .max_inputs = 4,
       .attributes = "mode pads value",
       .static_inputs = {1, 2, 3},
       .check = check_pad,
       .infer = infer_pad,
       .lower = lower_pad},
  };
}

}  // namespace smalti::ops
