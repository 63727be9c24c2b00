// Operators that give the same elements another shape. They are views wherever strides allow.
#include <algorithm>

#include "base/shape.h"
#include "ops/framework/families.h"
#include "ops/framework/lowering.h"

namespace smalti::ops {
namespace {

void lower_reshape(Lowering& op) { op.alias(0, op.reshape(op.input(0), op.output_shape())); }

Ints required_list(const Args& args, std::string_view name) {
  std::optional<Ints> list = args.ints(1, name);
  require(list.has_value(), "\"{}\" is missing", name);
  return *std::move(list);
}

Shapes infer_reshape(const Args& args) {
  const Ints asked = required_list(args, "shape");
  Shape shape = asked;
  for (size_t axis = 0; axis < shape.size() && !args.flag("allowzero"); ++axis) {
    if (shape[axis] != 0) continue;
    require(axis < args.shape(0).size(), "the input has no axis {} to copy", axis);
    shape[axis] = args.shape(0)[axis];
  }
  const int64_t count = element_count(args.shape(0));
  if (const auto free = std::find(shape.begin(), shape.end(), -1); free != shape.end()) {
    *free = 1;
    const int64_t others = element_count(shape);
    require(others > 0, "a size of -1 is ambiguous beside a size of 0");
    *free = count / others;
  }
  if (element_count(shape) != count) fail("cannot reshape it to {}", to_string(asked));
  return {shape};
}

Shapes infer_flatten(const Args& args) {
  const std::span shape = args.shape(0);
  const int64_t given = args.integer("axis", 1);
  const size_t axis = given == args.rank(0) ? given : normalize_axis(given, args.rank(0));
  return {{element_count(shape.first(axis)), element_count(shape.subspan(axis))}};
}

Shapes infer_squeeze(const Args& args) {
  constexpr int64_t kDropped = -1;
  Shape shape = args.shape(0);
  const Ints axes = args.ints(1, "axes").value_or(Ints{});
  for (const int axis : normalize_axes(axes, args.rank(0))) {
    require(shape[axis] == 1, "axis {} has size {}, not 1", axis, shape[axis]);
    shape[axis] = kDropped;
  }
  std::erase(shape, axes.empty() ? 1 : kDropped);
  return {shape};
}

Shapes infer_unsqueeze(const Args& args) {
  const Ints given = required_list(args, "axes");
  std::vector<int> axes = normalize_axes(given, args.rank(0) + std::ssize(given));
  std::sort(axes.begin(), axes.end());
  Shape shape = args.shape(0);
  for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
  return {shape};
}

std::vector<int> permutation_of(const Args& args) {
  const Ints* given = args.attributes().find<Ints>("perm");
  if (given == nullptr) {
    const AxisOrder forward = row_major(args.rank(0));
    return {forward.rbegin(), forward.rend()};
  }
  require(std::ssize(*given) == args.rank(0), "perm must list all {} axes", args.rank(0));
  return normalize_axes(*given, args.rank(0));
}

Shapes infer_transpose(const Args& args) {
  Shape shape;
  for (const int axis : permutation_of(args)) shape.push_back(args.shape(0)[axis]);
  return {shape};
}

Operator reshape(std::string_view name, std::string_view attributes, Shapes (*infer)(const Args&)) {
  return {.name = name,
          .max_inputs = 2,
          .attributes = attributes,
          .static_inputs = {1},
          .infer = infer,
          .lower = lower_reshape};
}

}  // namespace

Family reshapes() {
  return {
      reshape("Reshape", "allowzero shape", infer_reshape),
      reshape("Squeeze", "axes", infer_squeeze),
      reshape("Unsqueeze", "axes", infer_unsqueeze),
      {.name = "Flatten", .attributes = "axis", .infer = infer_flatten, .lower = lower_reshape},
      {.name = "Identity",
       .is_elementwise = true,
       .infer = same_shape,
       .lower = lower_reshape,
       .gives_sequence = [](const Args& args, size_t) { return args.is_sequence(0); }},
      {.name = "Transpose",
       .attributes = "perm",
       .infer = infer_transpose,
       .lower = [](Lowering& op) { op.alias(0, op.input(0).permuted(permutation_of(op))); }},
      {.name = "Expand",
       .min_inputs = 2,
       .static_inputs = {1},
       .infer =
           [](const Args& args) { return Shapes{broadcast_shapes(args.shape(0), args.ints(1))}; },
       .lower = [](Lowering& op) { op.alias(0, op.input(0).broadcast_to(op.output_shape())); }},
  };
}

}  // namespace smalti::ops
