// MXNet's rules for shapes, which need the rank. Each gives the static input of an ONNX operator,
// and folds away when a plan is made.
#include <algorithm>

#include "base/shape.h"
#include "ops/framework/families.h"
#include "ops/framework/lowering.h"

namespace smalti::ops {
namespace {

using Lists = std::vector<Ints>;

const Ints& list(const Args& args, std::string_view name) {
  return args.attributes().get<Ints>(name);
}

/// Walks the codes with a cursor on the input's axes. A -1 stays for the caller to work out.
Shape apply_codes(const Shape& input, const Ints& codes) {
  enum Code : int64_t { kSplit = -4, kMerge, kRest, kFree, kCopy };
  Shape shape;
  size_t cursor = 0;
  const auto next = [&] {
    require(cursor < input.size(), "the shape {} reads more axes than there are", to_string(codes));
    return input[cursor++];
  };
  for (size_t i = 0; i < codes.size(); ++i) {
    switch (codes[i]) {
      case kCopy: shape.push_back(next()); break;
      case kRest:
        while (cursor < input.size()) shape.push_back(next());
        break;
      case kMerge:
        shape.push_back(next());
        shape.back() *= next();
        break;
      case kSplit: {
        require(i + 2 < codes.size(), "-4 must be followed by two sizes");
        const int64_t whole = next();
        Shape parts = {codes[i + 1], codes[i + 2]};
        for (const int side : {0, 1}) {
          if (parts[side] == kFree && parts[1 - side] > 0) parts[side] = whole / parts[1 - side];
        }
        require(element_count(parts) == whole, "cannot split {} into {} and {}", whole,
                codes[i + 1], codes[i + 2]);
        shape.insert(shape.end(), parts.begin(), parts.end());
        i += 2;
        break;
      }
      default: shape.push_back(codes[i]); ++cursor;
    }
  }
  return shape;
}

Lists new_shape(const Args& args) {
  const auto oriented = [&](Ints values) {
    if (args.flag("reverse")) std::reverse(values.begin(), values.end());
    return values;
  };
  const Shape shape = oriented(apply_codes(oriented(args.shape(0)), oriented(list(args, "codes"))));
  return {shape.empty() ? Shape{1} : shape};
}

Lists other_axes(const Args& args) {
  const std::vector<int> listed = normalize_axes(list(args, "axes"), args.rank(0));
  Ints others;
  for (int axis = 0; axis < args.rank(0); ++axis) {
    if (std::count(listed.begin(), listed.end(), axis) == 0) others.push_back(axis);
  }
  return {others};
}

Lists ones_except(const Args& args) {
  const std::vector<int> axes = normalize_axes(list(args, "axes"), args.rank(0));
  const Ints& sizes = list(args, "sizes");
  require(sizes.size() == axes.size(), "there are {} sizes for {} axes", sizes.size(), axes.size());
  Shape shape(args.rank(0), 1);
  for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = sizes[i];
  return {shape};
}

/// For the second input, if it is a vector.
Lists shape_along_axis(const Args& args) {
  if (args.rank(1) != 1 || args.rank(0) <= 1) return {args.shape(1)};
  const int axis = normalize_axis(args.integer("axis", 0), args.rank(0));
  const int64_t length = args.shape(1)[0];
  require(length == 1 || length == args.shape(0)[axis],
          "the vector has {} entries, but axis {} has {}", length, axis, args.shape(0)[axis]);
  Shape shape(args.rank(0), 1);
  shape[axis] = length;
  return {shape};
}

Lists checked_bounds(const Args& args, Ints starts, const Shape& sizes) {
  Ints ends(sizes.size());
  for (size_t axis = 0; axis < ends.size(); ++axis) {
    ends[axis] = starts[axis] + sizes[axis];
    require(starts[axis] >= 0 && sizes[axis] >= 0 && ends[axis] <= args.shape(0)[axis],
            "cannot cut out {} at {}", to_string(sizes), to_string(starts));
  }
  return {std::move(starts), ends};
}

Lists bounds_like(const Args& args) {
  const Ints& listed = list(args, "axes");
  Shape sizes = args.shape(0);
  for (const int axis :
       listed.empty() ? row_major(sizes.size()) : normalize_axes(listed, args.rank(0))) {
    sizes[axis] = args.shape(1)[normalize_axis(axis, args.rank(1))];
  }
  return checked_bounds(args, Ints(sizes.size()), sizes);
}

Lists crop_bounds(const Args& args) {
  require(args.rank(0) == 4 && (!args.has(1) || args.rank(1) == 4), "the rank must be 4");
  require(list(args, "sizes").size() == 2 && list(args, "offset").size() == 2,
          "h_w and offset must have two entries");
  Ints starts(4);
  Shape sizes = args.shape(0);
  for (const int axis : {2, 3}) {
    sizes[axis] = args.has(1) ? args.shape(1)[axis] : list(args, "sizes")[axis - 2];
    starts[axis] = args.flag("centre") ? (args.shape(0)[axis] - sizes[axis]) / 2
                                       : list(args, "offset")[axis - 2];
  }
  return checked_bounds(args, starts, sizes);
}

template <Lists (*kRule)(const Args&)>
Operator rule(std::string_view name, std::string_view attributes, size_t least_inputs = 1) {
  return {.name = name,
          .min_inputs = least_inputs,
          .max_inputs = 2,
          .max_outputs = 2,
          .attributes = attributes,
          .own_types = {1},
          .check = always<DType::kInt64>,
          .compute =
              [](const Args& args, SubgraphRunner*) {
                std::vector<Tensor> tensors;
                for (const Ints& one : kRule(args)) {
                  tensors.push_back(Tensor(DType::kInt64, {std::ssize(one)}, one.data()).clone());
                }
                return tensors;
              },
          .reads_only_shapes = true};
}

/// Transpose cannot say this, as its permutation is an attribute.
template <class T>
std::vector<T> swapped(const Args& args, std::vector<T> values) {
  const Ints& axes = list(args, "axes");
  std::swap(values[normalize_axis(axes[0], args.rank(0))],
            values[normalize_axis(axes[1], args.rank(0))]);
  return values;
}

}  // namespace

Family mxnet_shapes() {
  return {
      rule<new_shape>("mxnet::NewShape", "codes reverse"),
      rule<other_axes>("mxnet::OtherAxes", "axes"),
      rule<ones_except>("mxnet::OnesExcept", "axes sizes"),
      rule<shape_along_axis>("mxnet::ShapeAlongAxis", "axis", 2),
      rule<bounds_like>("mxnet::BoundsLike", "axes", 2),
      rule<crop_bounds>("mxnet::CropBounds", "centre offset sizes"),
      {.name = "mxnet::SwapAxes",
       .attributes = "axes",
       .infer = [](const Args& args) { return Shapes{swapped(args, args.shape(0))}; },
       .lower =
           [](Lowering& op) {
             op.alias(0, op.input(0).permuted(swapped(op, row_major(op.rank(0)))));
           }},
  };
}

}  // namespace smalti::ops
