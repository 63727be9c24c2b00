#include "ops/nn/convolution_expansions.h"

#include "ops/framework/operator.h"
#include "ops/nn/windows.h"

namespace smalti::ops {
namespace {

using Axes = std::span<const kernels::WindowAxis>;

/// A Conv with all that passes have fused into the node's own.
Term convolve_part(Expansion& op, const Term& x, const Term& filters, bool adds_bias,
                   graph::Attributes attributes = {}) {
  std::vector<Term> inputs = {x, filters};
  for (size_t index = kBias; index < op.count(); ++index)
    inputs.push_back(index != kBias || adds_bias ? op.in(index) : Term());
  attributes.set("group", op.integer("group", 1));
  for (const char* name : {"exact", "dynamic", "weight_range"})
    attributes.set(name, op.integer(name, 0));
  return op.add("Conv", inputs, std::move(attributes));
}

graph::Attributes window_attributes(Axes axes) {
  Ints strides;
  Ints dilations;
  Ints pads(2 * axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    strides.push_back(axes[i].stride);
    dilations.push_back(axes[i].dilation);
    pads[i] = axes[i].pad_before;
    pads[axes.size() + i] = axes[i].pad_after;
  }
  return graph::Attributes({{"strides", strides}, {"dilations", dilations}, {"pads", pads}});
}

/// Where the window is one pixel, as in a convolution along a video's time, a frame is one line.
void expand_with_flat_frames(Expansion& op, Axes axes) {
  const auto flattened = [](const Term& term) {
    Shape shape = term.shape();
    shape.end()[-2] *= shape.back();
    return term.reshape({shape.begin(), shape.end() - 1});
  };
  const Term filters = op.shared("flat", {op.in(1)}, [&] { return flattened(op.in(1)); });
  const Term y = convolve_part(op, flattened(op.in(0)), filters, true,
                               window_attributes(axes.first(axes.size() - 1)));
  Shape shape = y.shape();
  shape.back() = axes.end()[-2].output;
  shape.push_back(axes.back().output);
  op.result(y.reshape(shape));
}

/// A sum over the kernel's planes, with the outermost axis in the batch.
void expand_by_planes(Expansion& op, Axes axes) {
  const Term weights = op.in(1);
  const graph::Attributes attributes = window_attributes(axes.subspan(1));
  const kernels::WindowAxis& outer = axes[0];
  const Term padded = op.in(0).pad(2, outer.pad_before, outer.pad_after);
  const auto merge_first_two = [](const Term& term) {
    Shape shape = term.shape();
    shape[1] *= shape[0];
    return term.reshape({shape.begin() + 1, shape.end()});
  };
  Term sum;
  for (int64_t tap = 0; tap < outer.kernel; ++tap) {
    const int64_t first = tap * outer.dilation;
    const Term planes =
        padded.slice(2, {first, first + (outer.output - 1) * outer.stride + 1}, outer.stride);
    const Term filter = op.shared(fmt::format("plane {}", tap), {weights}, [&] {
      return merge_first_two(weights.slice(2, {tap, tap + 1}).move_axis(2, 0));
    });
    sum = convolve_part(op, merge_first_two(planes.move_axis(2, 1)), filter, tap == 0, attributes) +
          sum;
  }
  Shape shape = sum.shape();
  shape[0] = outer.output;
  shape.insert(shape.begin(), op.shape(0)[0]);
  op.result(sum.reshape(shape).move_axis(1, 2));
}

kernels::Window planar_window(const Args& args) {
  return read_window(args, {args.shape(1)[2], args.shape(1)[3]});
}

/// The outputs for which a tap lies inside the image, with a stride of 1.
Range outputs_of_tap(const kernels::WindowAxis& axis, int64_t tap) {
  const int64_t shift = axis.position(0, tap);
  return {std::clamp<int64_t>(-shift, 0, axis.output),
          std::clamp<int64_t>(axis.input - shift, 0, axis.output)};
}

/// As in DeepLab, whose dilations are as large as the image. The middle tap must see no padding.
bool reads_mostly_padding(const Args& args) {
  constexpr int64_t kManyChannels = 64;  // beside whose products the additions are cheap
  if (args.rank(0) != 4 || args.rank(1) != 4 || !args.constant(1) ||
      args.shape(1)[1] < kManyChannels)
    return false;
  const kernels::Window window = planar_window(args);
  double inside = 1;
  for (const kernels::WindowAxis& axis : {window.y, window.x}) {
    if (axis.stride > 1 || axis.kernel > 7 || axis.output == 0 ||
        outputs_of_tap(axis, axis.kernel / 2).size() < axis.output)
      return false;
    int64_t count = 0;
    for (int64_t tap = 0; tap < axis.kernel; ++tap) count += outputs_of_tap(axis, tap).size();
    inside *= static_cast<double>(count) / static_cast<double>(axis.kernel * axis.output);
  }
  return inside < 0.4;
}

/// A pointwise convolution for each tap, on the part of the image that the tap sees.
void expand_by_taps(Expansion& op) {
  const kernels::Window window = planar_window(op);
  Term sum;
  for (int64_t i = 0; i < window.y.kernel; ++i) {
    for (int64_t j = 0; j < window.x.kernel; ++j) {
      const Range rows = outputs_of_tap(window.y, i), columns = outputs_of_tap(window.x, j);
      if (rows.size() == 0 || columns.size() == 0) continue;
      const Term x =
          op.in(0)
              .slice(2, {window.y.position(rows.begin, i), window.y.position(rows.end, i)})
              .slice(3, {window.x.position(columns.begin, j), window.x.position(columns.end, j)});
      const Term filters = op.shared(fmt::format("tap {} {}", i, j), {op.in(1)}, [&] {
        return op.in(1).slice(2, {i, i + 1}).slice(3, {j, j + 1});
      });
      sum = convolve_part(op, x, filters, i == window.y.kernel / 2 && j == window.x.kernel / 2)
                .pad(2, rows.begin, window.y.output - rows.end)
                .pad(3, columns.begin, window.x.output - columns.end) +
            sum;
    }
  }
  op.result(sum);
}

}  // namespace

bool convolution_expands(const Args& args) {
  return args.rank(0) > 4 || reads_mostly_padding(args);
}

void expand_convolution(Expansion& op) {
  if (op.rank(0) == 4) return expand_by_taps(op);
  const Shape filters = op.shape(1);
  require(filters.size() == op.shape(0).size(), "the weights must have the input's rank");
  const auto axes = read_window_axes(op, Shape(filters.begin() + 2, filters.end()));
  axes.back().is_pointwise() && axes.end()[-2].is_pointwise() ? expand_with_flat_frames(op, axes)
                                                              : expand_by_planes(op, axes);
}

}  // namespace smalti::ops
