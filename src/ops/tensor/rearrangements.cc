// Operators that repeat, mask or move elements, expanded into views and gathers.
#include "base/shape.h"
#include "ops/framework/expansion.h"
#include "ops/framework/families.h"
#include "ops/framework/visit.h"
#include "ops/nn/windows.h"

namespace smalti::ops {
namespace {

void expand_tile(Expansion& op) {
  const Ints repeats = op.ints(1);
  require(std::ssize(repeats) == op.rank(0), "repeats must have one entry for each axis");
  Term x = op.in(0);
  for (int64_t axis = x.rank(); axis-- > 0;) {
    if (repeats[axis] == 1) continue;
    Shape shape = x.shape();
    Shape repeated = shape;
    repeated.insert(repeated.begin() + axis, repeats[axis]);
    element_count(repeated);
    shape[axis] *= repeats[axis];
    x = x.unsqueeze(axis).broadcast_to(repeated).reshape(shape);
  }
  op.result(x);
}

int64_t block_size(const Args& args) {
  const int64_t block = args.attributes().get<int64_t>("blocksize");
  require(args.rank(0) == 4, "the input must have a rank of 4");
  require(block >= 1 && block <= (1 << 16), "the block size {} is out of range", block);
  return block;
}

void expand_depth_to_space(Expansion& op) {
  const int64_t b = block_size(op);
  const Shape s = op.shape(0);
  const int64_t channels = s[1] / (b * b);
  const Term blocks =
      op.choice("mode", {"DCR", "CRD"}) == 0
          ? op.in(0).reshape({s[0], b, b, channels, s[2], s[3]}).transpose({0, 3, 4, 1, 5, 2})
          : op.in(0).reshape({s[0], channels, b, b, s[2], s[3]}).transpose({0, 1, 4, 2, 5, 3});
  op.result(blocks.reshape({s[0], channels, s[2] * b, s[3] * b}));
}

void expand_space_to_depth(Expansion& op) {
  const int64_t b = block_size(op);
  const Shape s = op.shape(0);
  const Term blocks =
      op.in(0).reshape({s[0], s[1], s[2] / b, b, s[3] / b, b}).transpose({0, 3, 5, 1, 2, 4});
  op.result(blocks.reshape({s[0], s[1] * b * b, s[2] / b, s[3] / b}));
}

void expand_center_crop_pad(Expansion& op) {
  const Ints sizes = op.ints(1);
  const Ints axes = op.attributes().get<Ints>("axes", axes_from(0, op.rank(0)));
  require(sizes.size() == axes.size(), "the shape must have {} entries", axes.size());
  element_count(sizes);
  Term x = op.in(0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t added = sizes[i] - x.size(axes[i]);
    x = x.pad(axes[i], added / 2, added - added / 2);
  }
  op.result(x);
}

void expand_triangle(Expansion& op) {
  const Term x = op.in(0);
  const Term diagonals = op.count_to(x.size(-1)) - op.count_to(x.size(-2)).unsqueeze(1);
  const Term k = op.has(1) ? op.in(1).reshape({}) : diagonals.number(0);
  const Term zero = diagonals.number(0).cast(x.dtype());  // which may be float16
  op.result(zero.where(op.flag("upper", true) ? diagonals < k : diagonals > k, x));
}

void expand_one_hot(Expansion& op) {
  const auto depth = convert<int64_t>(op.scalar(1));
  const int axis = normalize_axis(op.integer("axis", -1), op.rank(0) + 1);
  const Term given = op.in(0).cast(DType::kInt64).unsqueeze(axis);
  const Term indices = (given + static_cast<double>(depth)).where(given < 0, given);
  const Term values = op.in(2).reshape({2});
  const Term is_hot = indices.apply("Equal", {op.count_to(depth).along(axis, given.rank())});
  op.result(values.slice(0, {1, 2}).where(is_hot, values.slice(0, {0, 1})));
}

void expand_reverse_sequence(Expansion& op) {
  const Term x = op.in(0);
  const int time = op.axis(0, "time_axis");
  const Term lengths = op.in(1).cast(DType::kInt64).along(op.axis(1, "batch_axis"), x.rank());
  const Term steps = op.count_to(x.size(time)).along(time, x.rank());
  const Term sources = (lengths - steps - 1).where(steps < lengths, steps);
  op.result(x.apply("GatherElements", {sources.broadcast_to(x.shape())}, {{"axis", time}}));
}

void expand_tensor_scatter(Expansion& op) {
  const Term update = op.in(1);
  const int axis = op.axis(-2);
  Term targets = op.count_to(update.size(axis)).along(axis, update.rank()) +
                 op.in(2).cast(DType::kInt64).along(0, update.rank());
  if (op.choice("mode", {"linear", "circular"}) == 1) {
    targets = targets.apply("Mod", {op.list({op.in(0).size(axis)})});
  }
  op.result(op.in(0).apply("ScatterElements", {targets.broadcast_to(update.shape()), update},
                           {{"axis", axis}}));
}

/// Adds each block into a padded image, and then crops that.
void expand_col2im(Expansion& op) {
  const Ints image = op.ints(1);
  const Ints block = op.ints(2);
  const size_t count = image.size();
  require(op.rank(0) == 3 && block.size() == count && element_count(block) > 0,
          "it takes columns of rank 3, and an image and a block of one rank");
  const Ints strides = window_list(op, "strides", count, 1);
  const Ints dilations = window_list(op, "dilations", count, 1);
  const Ints pads = window_list(op, "pads", 2 * count, 0);
  element_count(image);

  Shape padded = {op.shape(0)[0], op.shape(0)[1] / element_count(block)};
  Term targets = op.list({0});
  const auto axes = static_cast<int64_t>(2 * count);
  for (int64_t i = 0; i < std::ssize(image); ++i) {
    const int64_t size = padded.emplace_back(image[i] + pads[i] + pads[count + i]);
    const Term taps = op.count_to(block[i]) * op.list({dilations[i]});
    const int64_t slack = size - (block[i] - 1) * dilations[i] - 1;
    require(slack >= 0, "the block is larger than the image");
    const Term starts = op.count_to(slack / strides[i] + 1) * op.list({strides[i]});
    targets = targets * op.list({size}) + taps.along(i, axes) + starts.along(axes / 2 + i, axes);
  }
  const Shape flat = {padded[0], padded[1], targets.count()};
  const Term zeros = op.in(0).number(0).broadcast_to(
      {padded[0], padded[1], element_count(std::span(padded).subspan(2))});
  Term sums = zeros
                  .apply("ScatterElements",
                         {targets.reshape({flat[2]}).broadcast_to(flat), op.in(0).reshape(flat)},
                         {{"axis", 2}, {"reduction", "add"}})
                  .reshape(padded);
  for (int64_t i = 0; i < std::ssize(image); ++i)
    sums = sums.slice(2 + i, {pads[i], pads[i] + image[i]});
  op.result(sums);
}

}  // namespace

Family rearrangements() {
  return {
      {.name = "Tile", .min_inputs = 2, .static_inputs = {1}, .expand = expand_tile},
      {.name = "DepthToSpace", .attributes = "blocksize mode", .expand = expand_depth_to_space},
      {.name = "SpaceToDepth", .attributes = "blocksize", .expand = expand_space_to_depth},
      {.name = "CenterCropPad",
       .min_inputs = 2,
       .attributes = "axes",
       .static_inputs = {1},
       .expand = expand_center_crop_pad},
      {.name = "Trilu",
       .max_inputs = 2,
       .attributes = "upper",
       .own_types = {1},
       .expand = expand_triangle},
      {.name = "OneHot",
       .min_inputs = 3,
       .attributes = "axis",
       .types = kNumeric,
       .own_types = {2},
       .static_inputs = {1},
       .check = [](const Args& args, size_t) { return args.dtype(2); },
       .expand = expand_one_hot},
      {.name = "ReverseSequence",
       .min_inputs = 2,
       .attributes = "batch_axis time_axis",
       .own_types = {1},
       .expand = expand_reverse_sequence},
      {.name = "TensorScatter",
       .min_inputs = 2,
       .max_inputs = 3,
       .attributes = "axis mode",
       .own_types = {2},
       .expand = expand_tensor_scatter},
      {.name = "Col2Im",
       .min_inputs = 3,
       .attributes = "dilations pads strides",
       .types = kNumeric,
       .static_inputs = {1, 2},
       .expand = expand_col2im},
  };
}

}  // namespace smalti::ops
