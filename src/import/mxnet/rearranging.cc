// Operators that reshape, cut, join and repeat, and those that make a tensor from a shape.
#include <algorithm>
#include <limits>
#include <numeric>

#include "import/mxnet/builder.h"

namespace smalti::import::mxnet {
namespace {

constexpr int64_t kEnd = std::numeric_limits<int64_t>::max();

Results reshape(Builder& b) {
  if (b.has("shape")) return b.reshape(b.input(), b.ints("shape"), b.flag("reverse"));
  // The old form, in which 0 means "what is left".
  Ints codes = b.ints("target_shape");
  require(!codes.empty(), "the attribute \"shape\" is missing");
  std::replace(codes.begin(), codes.end(), 0, -1);
  if (b.flag("keep_highest")) codes[0] = 0;
  return b.reshape(b.input(), codes);
}

Results squeeze(Builder& b) {
  return b.at_least_1d(
      b.emit("Squeeze", {b.input(), b.has("axis") ? b.constant(b.ints("axis")) : kAbsent}));
}

ValueId unsqueeze(Builder& b, ValueId x, int64_t axis) {
  return b.emit("Unsqueeze", {x, b.constant({axis})});
}

Results transpose(Builder& b) {
  if (!b.has("axes")) return b.emit("Transpose", {b.input()});
  return b.emit("Transpose", {b.input()}, {{"perm", b.ints("axes")}});
}

Results swap_axes(Builder& b) {
  return b.emit("mxnet::SwapAxes", {b.input()},
                {{"axes", Ints{b.integer("dim1", 0), b.integer("dim2", 0)}}});
}

Results blocks(Builder& b) {
  return b.emit(b.node().op == "depth_to_space" ? "DepthToSpace" : "SpaceToDepth", {b.input()},
                {{"blocksize", b.integer("block_size")}});
}

Results stack(Builder& b) {
  const int64_t axis = b.integer("axis", 0);
  Values parts = b.inputs();
  for (ValueId& part : parts) part = unsqueeze(b, part, axis);
  return b.emit("Concat", parts, {{"axis", axis}});
}

Results split(Builder& b) {
  const ValueId x = b.input();
  const int64_t axis = b.integer("axis", 1);
  Values parts =
      b.emit("Split", {x}, {{"axis", axis}}, std::vector(b.node().output_count, b.dtype_of(x)));
  b.last_node()->opset = 13;  // whose parts must be equal
  if (!b.flag("squeeze_axis")) return parts;
  for (ValueId& part : parts) part = b.at_least_1d(b.emit("Squeeze", {part, b.constant({axis})}));
  return parts;
}

ValueId cut(Builder& b, const Ints& starts, const Ints& ends, const Ints& axes, const Ints& steps) {
  return b.emit("Slice", {b.input(), b.constant(starts), b.constant(ends), b.constant(axes),
                          b.constant(steps)});
}

Results slice_axis(Builder& b) {
  return cut(b, {b.integer("begin", 0)}, {b.integer("end", kEnd)}, {b.integer("axis")}, {1});
}

Results slice(Builder& b) {
  const auto begin = b.optional_ints("begin");
  const auto end = b.optional_ints("end");
  auto step = b.optional_ints("step");
  if (step.empty()) step.resize(begin.size());
  require(end.size() == begin.size() && step.size() == begin.size(),
          "begin, end and step must be equally long");
  Ints starts, ends, steps;
  for (size_t axis = 0; axis < begin.size(); ++axis) {
    steps.push_back(step[axis].value_or(1));
    starts.push_back(begin[axis].value_or(steps.back() > 0 ? 0 : kEnd));
    ends.push_back(end[axis].value_or(steps.back() > 0 ? kEnd : -kEnd));
  }
  Ints axes(begin.size());
  std::iota(axes.begin(), axes.end(), 0);
  return cut(b, starts, ends, axes, steps);
}

Results reverse(Builder& b) {
  const Ints axes = b.ints("axis");
  return cut(b, Ints(axes.size(), kEnd), Ints(axes.size(), -kEnd), axes, Ints(axes.size(), -1));
}

/// Slices by the starts and ends that a shape rule gives.
ValueId cut_by_rule(Builder& b, std::string_view rule, const graph::Attributes& attributes) {
  const Values bounds = b.emit(rule, b.inputs(), attributes, {DType::kInt64, DType::kInt64});
  return b.emit("Slice", {b.input(), bounds[0], bounds[1]});
}

Results slice_like(Builder& b) {
  return cut_by_rule(b, "mxnet::BoundsLike", {{"axes", b.ints("axes")}});
}

Results crop(Builder& b) {
  return cut_by_rule(b, "mxnet::CropBounds",
                     {{"offset", b.ints("offset", {0, 0})},
                      {"sizes", b.ints("h_w", {0, 0})},
                      {"centre", int64_t{b.flag("center_crop")}}});
}

Results pad(Builder& b) {
  const Ints pairs = b.ints("pad_width");
  Ints pads;
  for (const size_t side : {0, 1}) {
    for (size_t i = side; i < pairs.size(); i += 2) pads.push_back(pairs[i]);
  }
  const ValueId x = b.input();
  return b.emit("Pad", {x, b.constant(pads), b.scalar(b.real("constant_value", 0), b.dtype_of(x))},
                {{"mode", std::string(b.choice("mode", {"constant", "edge", "reflect"}))}});
}

Results tile(Builder& b) {
  // The shorter of the shape and the counts gets leading ones.
  const Ints counts = b.ints("reps");
  const ValueId x = b.emit("Expand", {b.input(), b.constant(Ints(counts.size(), 1))});
  Ints axes(counts.size());
  std::iota(axes.begin(), axes.end(), -std::ssize(counts));
  return b.emit("Tile",
                {x, b.emit_ints("mxnet::OnesExcept", {x}, {{"axes", axes}, {"sizes", counts}})});
}

/// Each element along the axis, `times` times in a row.
ValueId repeated(Builder& b, ValueId x, int64_t axis, int64_t times) {
  require(times >= 0, "cannot repeat {} times", times);
  if (times == 1) return x;
  const ValueId count = b.emit("Mul", {b.length_of(x, axis), b.constant({times})});
  const ValueId positions = b.emit("Range", {b.scalar(0, DType::kInt64), b.emit("Squeeze", {count}),
                                             b.scalar(1, DType::kInt64)});
  return b.emit("Gather", {x, b.emit("Div", {positions, b.constant({times})})}, {{"axis", axis}});
}

Results repeat(Builder& b) {
  const ValueId x = b.has("axis") ? b.input() : b.reshape(b.input(), {-1});
  return repeated(b, x, b.integer("axis", 0), b.integer("repeats"));
}

Results broadcast_to(Builder& b) {
  Ints shape = b.ints("shape");
  std::replace(shape.begin(), shape.end(), 0, 1);
  return b.emit("Expand", {b.input(), b.constant(shape)});
}

Results broadcast_axis(Builder& b) {
  const ValueId shape = b.emit_ints("mxnet::OnesExcept", {b.input()},
                                    {{"axes", b.ints("axis")}, {"sizes", b.ints("size")}});
  return b.emit("Expand", {b.input(), shape});
}

Results filled_like(Builder& b) {
  const ValueId x = b.input();
  return b.emit("Expand", {b.scalar(b.node().op == "ones_like", b.dtype_of(x)), b.shape_of(x)});
}

Results filled(Builder& b) {
  const Ints shape = b.ints("shape");
  if (shape.empty() || std::count(shape.begin(), shape.end(), 0) > 0) {
    fail<UnsupportedError>("a shape that is left to be inferred");
  }
  return b.emit("Expand", {b.scalar(b.real("value", b.node().op == "_ones"), b.dtype("dtype")),
                           b.constant(shape)});
}

Results arange(Builder& b) {
  if (b.flag("infer_range")) fail<UnsupportedError>("infer_range");
  const double first = b.real("start", 0);
  // Counting in float64 gives the length that MXNet does.
  const auto number = [&](double value) { return b.scalar(value, DType::kFloat64); };
  const ValueId range = b.emit("Range", {number(b.has("stop") ? first : 0),
                                         number(b.real("stop", first)), number(b.real("step", 1))});
  return repeated(b, b.cast(range, b.dtype("dtype")), 0, b.integer("repeat", 1));
}

}  // namespace

Converters rearranging() {
  return {
      {"Reshape reshape", reshape, "keep_highest reverse shape target_shape"},
      {"reshape_like",
       [](Builder& b) -> Results { return b.reshape_to(b.input(), b.shape_of(b.input(1))); },
       "none"},
      {"Flatten flatten", [](Builder& b) -> Results { return b.emit("Flatten", {b.input()}); }},
      {"expand_dims",
       [](Builder& b) -> Results { return unsqueeze(b, b.input(), b.integer("axis")); }, "axis"},
      {"squeeze", squeeze, "axis"},
      {"transpose", transpose, "axes"},
      {"SwapAxis swapaxes", swap_axes, "dim1 dim2"},
      {"depth_to_space space_to_depth", blocks, "block_size"},
      {"Concat concat _rnn_param_concat",
       [](Builder& b) -> Results {
         return b.emit("Concat", b.inputs(), {{"axis", b.integer("dim", 1)}});
       },
       "dim num_args"},
      {"stack", stack, "axis num_args"},
      {"SliceChannel split", split, "axis num_outputs squeeze_axis"},
      {"slice_axis", slice_axis, "axis begin end"},
      {"slice crop", slice, "begin end step"},
      {"slice_like", slice_like, "axes"},
      {"Crop", crop, "center_crop h_w num_args offset"},
      {"reverse flip", reverse, "axis", true},
      {"Pad pad", pad, "constant_value mode pad_width"},
      {"tile", tile, "reps"},
      {"repeat", repeat, "axis repeats"},
      {"broadcast_to", broadcast_to, "shape"},
      {"broadcast_axis broadcast_axes", broadcast_axis, "axis size"},
      {"broadcast_like",
       [](Builder& b) -> Results {
         return b.emit("Expand", {b.input(), b.shape_of(b.input(1))});
       },
       "none"},
      {"shape_array", [](Builder& b) -> Results { return b.shape_of(b.input()); }},
      {"zeros_like ones_like", filled_like, "", true},
      {"_zeros _ones _full", filled, "ctx dtype shape value"},
      {"_arange", arange, "ctx dtype infer_range repeat start step stop"},
  };
}

}  // namespace smalti::import::mxnet
