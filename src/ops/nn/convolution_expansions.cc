#include "ops/nn/convolution_expansions.h"

#include <numeric>

#include "kernels/conv/winograd.h"
#include "kernels/low_precision/tiles.h"
#include "kernels/target.h"
#include "ops/framework/operator.h"
#include "ops/nn/windows.h"

namespace smalti::ops {
namespace {

using Axes = std::span<const kernels::WindowAxis>;

/// A Conv with all that passes have fused into the node's own. Its filters, or its input's
/// channels, may be the node's several times over, and each channel may have `copies` in a row.
Term convolve_part(Expansion& op, const Term& x, const Term& filters, bool adds_bias,
                   graph::Attributes attributes = {}, int64_t copies = 1) {
  std::vector<Term> inputs = {x, filters};
  for (size_t index = kBias; index < op.count(); ++index) {
    Term given = index != kBias || adds_bias ? op.in(index) : Term();
    const int64_t wanted = index < kInputScale ? filters.size(0) : x.size(1);
    const int64_t each = index < kInputScale ? 1 : copies;
    if (given && given.count() < wanted) {
      const Shape repeated = {wanted / each / given.count(), given.count(), each};
      given = given.unsqueeze(1).broadcast_to(repeated).reshape({-1});
    }
    inputs.push_back(given);
  }
  attributes.set("group", filters.size(1) > 0 ? x.size(1) / filters.size(1) : 1);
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

/// With the outermost axis in the batch, the kernel's planes are more channels, or are summed.
void expand_by_planes(Expansion& op, Axes axes) {
  const Term weights = op.in(1);
  const graph::Attributes attributes = window_attributes(axes.subspan(1));
  const kernels::WindowAxis& outer = axes[0];
  const Term padded = op.in(0).pad(2, outer.pad_before, outer.pad_after);
  const auto merge = [](const Term& term, int64_t axis) {
    Shape shape = term.shape();
    shape[axis + 1] *= shape[axis];
    shape.erase(shape.begin() + axis);
    return term.reshape(shape);
  };
  // On a short clip, the kernel's first and last planes may see only padding.
  Range useful = {0, outer.kernel};
  while (useful.size() > 1 && outer.position(outer.output - 1, useful.begin) < 0) ++useful.begin;
  while (useful.size() > 1 && outer.position(0, useful.end - 1) >= outer.input) --useful.end;
  const bool is_cheap_to_copy = op.has(kWeightZero) || op.shape(0)[1] < 16;
  const int64_t together = op.integer("group", 1) == 1 && is_cheap_to_copy ? useful.size() : 1;
  Term sum;
  for (Range taps = {useful.begin, useful.begin + together}; taps.begin < useful.end;
       taps = {taps.end, taps.end + together}) {
    std::vector<Term> seen;
    for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
      const int64_t first = tap * outer.dilation;
      seen.push_back(
          padded.slice(2, {first, first + (outer.output - 1) * outer.stride + 1}, outer.stride));
    }
    const Term planes = together == 1 ? seen[0] : op.add("Concat", seen, {{"axis", 1}});
    const Term filters =
        op.shared(fmt::format("planes {} {}", taps.begin, taps.end), {weights},
                  [&] { return merge(weights.slice(2, taps).move_axis(2, 1), 1); });
    sum = convolve_part(op, merge(planes.move_axis(2, 1), 0), filters, !sum, attributes) + sum;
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
  if (inside < 0.4) return true;
  // Very deep taps pay sooner, unless Winograd's algorithm saves as much.
  const int64_t filters = args.shape(1)[0], channels = args.shape(1)[1];
  const int tile =
      args.has(kWeightZero) ? 0 : kernels::Winograd::best_tile(window, channels, filters);
  const double all_taps =
      static_cast<double>(window.taps() * window.output_pixels()) * channels * filters;
  return (inside + 128.0 / channels) * all_taps <
         0.85 * (tile > 0 ? kernels::Winograd::cost(tile, window, channels, filters) : all_taps);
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

/// As at the end of a network that makes an image, a mask or a depth map.
bool has_few_filters(const Args& args) {
  if (args.rank(0) != 4 || args.rank(1) != 4 || !args.constant(1) || args.integer("group", 1) != 1)
    return false;
  const Shape& filters = args.shape(1);
  if (filters[0] == 0 || filters[0] > 4 || filters[1] < 16) return false;
  const auto [y, x] = planar_window(args);
  // Several pixels abreast are faster still.
  if (args.flag("reads_levels") && kernels::has_dot_product() && x.dilation == 1) return false;
  return y.stride == 1 && x.stride == 1 && x.kernel >= 3 && x.kernel <= 16 &&
         y.output >= 8 * y.dilation && x.output >= 8 * x.dilation * x.kernel / 3;
}

/// So few filters would leave most of a vector empty. Each tap, or each column of a large kernel,
/// becomes a filter of its own, and the results are shifted and summed.
void expand_taps_into_filters(Expansion& op) {
  const kernels::Window window = planar_window(op);
  const kernels::WindowAxis &y = window.y, &x = window.x;
  const int64_t batch = op.shape(0)[0], count = op.shape(1)[0], channels = op.shape(1)[1];
  const int64_t rows = y.kernel * x.kernel * count <= 32 ? y.kernel : 1;
  const Term filters = op.shared("taps as filters", {op.in(1)}, [&] {
    return op.in(1)
        .reshape({count, channels, rows, -1, x.kernel})
        .transpose({2, 4, 0, 1, 3})
        .reshape({-1, channels, y.kernel / rows, 1});
  });
  const Term products = convolve_part(op, op.in(0), filters, false, window_attributes({{y, x}}));
  const Shape of_one_tap = {batch, count, products.size(2), products.size(3)};
  // Flattening makes planes of them, so the sums have whole vectors.
  const Term planes = products.reshape({-1}).reshape(
      {batch, rows * x.kernel, count * of_one_tap[2] * of_one_tap[3]});
  Term sum = op.in(kBias).along(1, 4);
  for (int64_t tap = 0; tap < rows * x.kernel; ++tap) {
    const int64_t top = tap / x.kernel * y.dilation, left = tap % x.kernel * x.dilation;
    sum = planes.slice(1, {tap, tap + 1})
              .reshape(of_one_tap)
              .slice(2, {top, top + y.output})
              .slice(3, {left, left + x.output}) +
          sum;
  }
  op.result(sum);
}

/// So many strips of an image, side by side, have whole vectors of outputs.
int64_t strips_for(int64_t filters) {
  return filters >= 8 ? 1 : kernels::lanes() / std::gcd<int64_t>(kernels::lanes(), filters);
}

/// Each filter reads one channel, but there are a few for each, or too few in all, as in a blur.
bool is_nearly_depthwise(const Args& args) {
  if (args.rank(0) != 4 || args.rank(1) != 4 || !args.constant(1) || args.shape(1)[1] != 1)
    return false;
  const int64_t channels = args.shape(0)[1], filters = args.shape(1)[0];
  const bool are_too_few = filters > 0 && filters < 4;
  if (!are_too_few && (filters < 8 || filters == channels || filters > 4 * channels)) return false;
  const kernels::Window window = planar_window(args);
  // The copy pays only if each pixel is read often.
  return window.taps() >= 6 * window.y.stride * window.x.stride &&
         window.y.output >= 4 * window.y.dilation * strips_for(filters);
}

/// The input is copied so that it has a channel for each filter of each strip.
void expand_into_depthwise(Expansion& op) {
  kernels::Window window = planar_window(op);
  kernels::WindowAxis &y = window.y, &x = window.x;
  const int64_t batch = op.shape(0)[0], channels = op.shape(0)[1], count = op.shape(1)[0];
  const int64_t strips = strips_for(count), height = ceil_div(y.output, strips);
  Term input = op.in(0);
  if (strips > 1) {
    const int64_t seen = (height - 1) * y.stride + (y.kernel - 1) * y.dilation + 1;
    const Term rows = op.count_to(strips).unsqueeze(1) * (height * y.stride) + op.count_to(seen);
    const int64_t below = y.pad_after + (strips * height - y.output) * y.stride;
    input = input.pad(2, y.pad_before, below).apply("Gather", {rows}, {{"axis", 2}});
    y.pad_before = y.pad_after = 0;
  } else {
    input = input.unsqueeze(2);
  }
  const int64_t rows = input.size(3);
  const Term copies = input.transpose({0, 3, 4, 2, 1})
                          .unsqueeze(5)
                          .broadcast_to({batch, rows, x.input, strips, channels, count / channels})
                          .reshape({batch, rows, x.input, strips * count});
  const Term filters = op.shared(fmt::format("strips {}", strips), {op.in(1)}, [&] {
    return op.in(1)
        .broadcast_to({strips, count, 1, y.kernel, x.kernel})
        .reshape({-1, 1, y.kernel, x.kernel});
  });
  const Term sums = convolve_part(op, copies.move_axis(3, 1), filters, true,
                                  window_attributes({{y, x}}), count / channels);
  if (strips == 1) return op.result(sums);
  const Term by_strip = sums.reshape({batch, strips, count, height, x.output}).move_axis(2, 4);
  // Flattening keeps the channels last.
  const Term images = by_strip.reshape({-1}).reshape({batch, strips * height, x.output, count});
  op.result(images.slice(1, {0, y.output}).move_axis(3, 1));
}

}  // namespace

bool convolution_expands(const Args& args) {
  return args.rank(0) > 4 || has_few_filters(args) || reads_mostly_padding(args) ||
         is_nearly_depthwise(args);
}

void expand_convolution(Expansion& op) {
  if (is_nearly_depthwise(op)) return expand_into_depthwise(op);
  if (op.rank(0) == 4)
    return has_few_filters(op) ? expand_taps_into_filters(op) : expand_by_taps(op);
  const Shape filters = op.shape(1);
  const auto axes = read_window_axes(op, Shape(filters.begin() + 2, filters.end()));
  axes.back().is_pointwise() && axes.end()[-2].is_pointwise() ? expand_with_flat_frames(op, axes)
                                                              : expand_by_planes(op, axes);
}

}  // namespace smalti::ops
