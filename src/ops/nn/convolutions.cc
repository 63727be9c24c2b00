#include "ops/nn/convolutions.h"

#include <cstring>

#include "kernels/conv/depthwise.h"
#include "ops/framework/families.h"
#include "ops/framework/partition.h"
#include "ops/math/weights.h"
#include "ops/nn/convolution_expansions.h"
#include "ops/nn/convolution_input.h"

namespace smalti::ops {
namespace {

using kernels::Window;

Window window_of(const Args& args) {
  const Shape& weights = args.shape(1);
  require(weights.size() >= 3, "the weights must have a rank of 3 or more");
  return read_window(args, Shape(weights.begin() + 2, weights.end()));
}

void check_filters(const Args& args) {
  const Shape& weights = args.shape(1);
  const int64_t groups = args.integer("group", 1);
  require(groups >= 1 && groups <= std::max<int64_t>(weights[0], 1) && weights[0] % groups == 0,
          "{} filters do not divide into {} groups", weights[0], groups);
  require(args.shape(0)[1] == weights[1] * groups,
          "the weights expect {} input channels, but the input has {}", weights[1] * groups,
          args.shape(0)[1]);
  require(!args.has(kBias) || args.shape(kBias) == Shape{weights[0]},
          "the bias must have one entry for each of the {} filters", weights[0]);
}

Shapes infer_conv(const Args& args) {
  const Window window = window_of(args);
  check_filters(args);
  return {window_output_shape(args, window, args.shape(1)[0])};
}

/// Errors must speak of this node's shapes, and not of its parts'.
void expand_conv(Expansion& op) {
  require(op.rank(1) == op.rank(0), "the weights must have the input's rank");
  check_filters(op);
  expand_convolution(op);
}

View packed_filters(Lowering& op, const ConvShape& shape) {
  // How many groups are merged may depend on the image's size.
  const std::string key =
      fmt::format("conv {} {} {} {} {} {} {}", shape.is_direct() && shape.direct().is_paired(),
                  shape.winograd_tile, shape.is_strided_winograd(), shape.is_compact,
                  shape.is_direct() ? shape.direct().groups() : 0, shape.abreast,
                  shape.abreast > 1 ? shape.window.x.stride : 0);
  const auto pack_for = [&](auto conv) {
    const PackingShares shares(op, conv.layout(), conv.packed_size() / shape.groups);
    return packed_weights(
        op, key, conv.packed_size(), [=](const void* filters, const float* scale, float* to) {
          shares.for_each([&](Range panels) { conv.pack(filters, scale, panels, to); });
        });
  };
  if (shape.is_direct()) return pack_for(shape.direct());
  if (shape.quantization && !shape.is_depthwise) return pack_for(shape.whole_winograd());
  if (shape.quantization) {
    const kernels::LevelDepthwise conv = shape.level_depthwise();
    return packed_weights(op, key, conv.packed_size(),
                          [=](const void* filters, const float* scale, float* to) {
                            conv.pack(static_cast<const float*>(filters), scale, to);
                          });
  }
  if (shape.winograd_tile > 0) return pack_for(shape.winograd());
  const int64_t channels = shape.out_channels;
  const int64_t width = shape.group_width(), taps = shape.window.taps();
  return packed_weights(op, key, kernels::depthwise_packed_size(channels, width * taps),
                        [=](const void* filters, const float* scale, float* to) {
                          kernels::pack_depthwise(filters, scale, channels, width, taps, to);
                        });
}

struct ConvCall {
  Images input;
  Images output;
  ConvOperands fused;
};

void plan_direct(const ConvShape& shape, const ConvCall& io, Step& step) {
  const kernels::Convolution conv = shape.direct();
  const int64_t pixels = shape.batch * shape.window.output_pixels() / shape.abreast;
  step.kernel = shape.window.is_pointwise() ? "pointwise" : "direct";
  if (shape.quantization) step.kernel += fmt::format(" {}", shape.quantization->name());
  if (conv.is_paired()) step.kernel += " paired";
  if (shape.quantization || kernels::can_overwrite_residual(conv.layout(), io.fused.sums()))
    step.in_place = {1, io.fused.residual_operand()};
  step.scratch_bytes = conv.scratch_bytes();
  step.run = [=, groups = conv.groups()](const Call& call) {
    // Pieces of pixels share one table of pointers among all groups, so prefer them.
    const bool by_groups = pixels < 96 * call.threads;
    const Partition pieces(call.threads, by_groups ? groups : 1, pixels, conv.layout(),
                           conv.low_precision());
    call.for_each(pieces.count(), [&](int64_t index, void* scratch) {
      const Partition::Piece piece = pieces[index];
      const int64_t first = piece.rows.begin * conv.abreast();
      conv.run(io.input.stored(call), io.fused.weights(call), io.fused.epilogue(call, first),
               io.output.stored(call).from(first, 0), piece.rows,
               by_groups ? piece.batch : Range{0, groups}, piece.panels, scratch,
               call.at<kernels::Grid>(2));
    });
  };
}

template <class Kernel>
void plan_tiles(const Kernel& conv, const ConvShape& shape, const ConvCall& io, Step& step) {
  const int64_t tiles = shape.batch * conv.tiles_per_image();
  const int64_t blocks = ceil_div(tiles, conv.block());

  step.kernel = fmt::format("winograd {0}x{0}", shape.winograd_tile);
  if (shape.quantization) step.kernel += " int8";
  step.scratch_bytes = conv.scratch_bytes();
  step.run = [=](const Call& call) {
    // Threads that share tiles each transform them, so they do that only when tiles are few.
    int64_t by_tiles = call.threads == 1 ? 1 : std::min(tiles, round_up(blocks, call.threads));
    if (2 * blocks <= call.threads) by_tiles = blocks;
    const int64_t by_panels =
        std::clamp<int64_t>(call.threads / by_tiles, 1, conv.layout().most_wide_shares());
    call.for_each(by_tiles * by_panels, [&](int64_t index, void* scratch) {
      const Range part = conv.layout().wide_share(by_panels, index % by_panels);
      const Range own = share(tiles, by_tiles, index / by_panels);
      if constexpr (std::is_same_v<Kernel, kernels::Winograd>) {
        conv.run(io.input.in(call), io.fused.weights(call), io.fused.epilogue(call),
                 io.output.in(call), own, part, scratch);
      } else {
        conv.run(io.input.stored(call), io.fused.weights(call), io.fused.epilogue(call),
                 io.output.stored(call), own, part, scratch, call.at<kernels::Grid>(2));
      }
    });
  };
}

void plan_winograd(const ConvShape& shape, const ConvCall& io, Step& step) {
  shape.quantization ? plan_tiles(shape.whole_winograd(), shape, io, step)
                     : plan_tiles(shape.winograd(), shape, io, step);
}

void plan_depthwise(const ConvShape& shape, const ConvCall& io, Step& step) {
  step.kernel = "depthwise";
  step.run = [=](const Call& call) {
    call.split(shape.batch * shape.window.y.output, [&](Range rows) {
      const int64_t first = rows.begin * shape.window.x.output;
      kernels::depthwise({.window = shape.window,
                          .channels = shape.out_channels,
                          .group_width = shape.group_width(),
                          .input = io.input.in(call),
                          .packed = io.fused.weights(call),
                          .epilogue = io.fused.epilogue(call, first),
                          .output = io.output.in(call).from(first, 0)},
                         rows);
    });
  };
}

void plan_level_depthwise(const ConvShape& shape, const ConvCall& io, Step& step) {
  const kernels::LevelDepthwise conv = shape.level_depthwise();
  step.kernel = "depthwise int8";
  step.scratch_bytes = conv.scratch_bytes();
  step.run = [=, rows = shape.batch * shape.window.y.output](const Call& call) {
    const int64_t parts = std::min<int64_t>(call.threads, rows);
    call.for_each(parts, [&](int64_t part, void* scratch) {
      conv.run(io.input.stored(call), io.fused.weights(call), io.fused.epilogue(call),
               io.output.stored(call), share(rows, parts, part), scratch);
    });
  };
}

void emit_convolution(Lowering& op, const ConvShape& shape, const View& output) {
  const ConvInput input = convolution_input(op, shape);
  Step step = {.operands = {input.images, output, input.grids}, .cost = {shape.flops()}};
  const ConvCall io = {{0, step.operands[0]}, {1, step.operands[1]}, {op, shape, step.operands}};
  (shape.is_depthwise  ? (shape.quantization ? plan_level_depthwise : plan_depthwise)
   : shape.is_direct() ? plan_direct
                       : plan_winograd)(shape, io, step);
  op.emit(std::move(step));
}

}  // namespace

void Backend::convolve(Lowering& op, const ConvShape& shape) const {
  const AxisOrder order = channels_last(op.rank(0));
  const View output = op.pitched_output(order);
  const ConvShape wide = shape.is_direct() ? shape.with_pixels_abreast() : shape;
  const bool is_ragged = wide.window.x.output > shape.window.x.output;
  if (wide.abreast == 1 ||
      (op.has(kResidual) && (is_ragged || !op.pitched_input(kResidual, order).is_dense(order))))
    return emit_convolution(op, shape, output);
  if (!is_ragged && output.is_dense(order)) return emit_convolution(op, wide, output);

  Shape padded = output.shape;
  padded.back() = wide.window.x.output;
  View dense = op.temporary(output.dtype, padded, order);
  dense.grid = output.grid;
  emit_convolution(op, wide, dense);
  op.copy(dense.sliced(static_cast<int>(order.size()) - 1, {0, shape.window.x.output}), output);
}

namespace {

void lower_conv(Lowering& op) { op.backend().convolve(op, ConvShape(op)); }

}  // namespace

ConvShape::ConvShape(const Args& args)
    : window(window_of(args)),
      batch(args.shape(0)[0]),
      groups(args.integer("group", 1)),
      in_channels(args.shape(0)[1]),
      out_channels(args.shape(1)[0]),
      may_rearrange(args.constant(1) && !args.flag("exact")),
      is_depthwise(groups > 1 && in_channels == out_channels &&
                   kernels::suits_depthwise(in_channels, group_width())),
      quantization(args.node().quantization) {
  if (quantization) quantization->typical_input = channel_values(args, kTypicalInput).data();
  // A fused Slice may have cut the output short.
  window.x.output = args.output_shape().back();
  if (args.rank(0) == 4) window.y.output = args.output_shape()[2];
  if (quantization && !is_depthwise &&
      cost_of_whole_winograd() < with_pixels_abreast().direct().cost())
    winograd_tile = 4;
  if (groups == 1 && may_rearrange && !quantization) {
    winograd_tile = kernels::Winograd::best_tile(window, in_channels, out_channels);
    is_compact = winograd_tile == 4 &&
                 kernels::Winograd::suits_compact(window, batch, in_channels, out_channels);
  }
}

ConvShape ConvShape::with_pixels_abreast() const {
  ConvShape best = *this, next = *this;
  // Weights that are rounded here would not stay zero.
  if (!quantization || !quantization->input || quantization->rounds_weights || groups > 1 ||
      window.x.dilation > 1 || out_channels == 0)
    return best;
  double least = direct().cost();
  while (++next.abreast * out_channels <= kernels::Convolution::kMostFiltersAbreast) {
    next.window.x.output = round_up(window.x.output, next.abreast);
    const double to_crop = next.window.x.output > window.x.output ? 1.15 : 1;
    if (const double cost = to_crop * next.direct().cost(); cost < least)
      std::tie(best, least) = std::pair(next, cost);
  }
  return best;
}

double ConvShape::flops() const {
  const int64_t depth = group_width() * window.taps();
  return 2.0 * static_cast<double>(batch * out_channels * window.output_pixels()) * depth;
}

double ConvShape::cost_of_whole_winograd() const {
  return groups == 1 &&
                 kernels::WholeWinograd::can_run(window, in_channels, out_channels, *quantization)
             ? whole_winograd().cost()
             : kernels::kInfinity;
}

double ConvShape::cost_in(const kernels::Quantization& wanted, bool only_directly) const {
  if (is_depthwise) return kernels::kInfinity;
  ConvShape lowered = *this;
  lowered.quantization = wanted;
  const double to_round = wanted.is_by_image ? 10.0 * in_channels * window.input_pixels() : 0;
  double least = lowered.with_pixels_abreast().direct().cost();
  if (!only_directly) least = std::min(least, lowered.cost_of_whole_winograd());
  return (to_round + least) /
         (winograd_tile > 0
              ? kernels::Winograd::cost(winograd_tile, window, in_channels, out_channels)
              : direct().cost());
}

ConvOperands::ConvOperands(Lowering& op, const ConvShape& shape, std::vector<View>& operands)
    : first_(operands.size()),
      residual_(first_ + 2, op.pitched_input(kResidual, channels_last(op.rank(0)))),
      activation_(op.node().activation),
      sums_(op.node().sums) {
  operands.insert(operands.end(), {packed_filters(op, shape), op.dense_input(kBias),
                                   op.pitched_input(kResidual, channels_last(op.rank(0))),
                                   op.dense_input(kFactors)});
}

Family convolutions() {
  return {{.name = "Conv",
           .min_inputs = 2,
           .max_inputs = 3,
           .attributes = "auto_pad dilations group kernel_shape pads strides",
           .types = kFloat,
           .check = check_window,
           .infer = infer_conv,
           .lower = lower_conv,
           .expand = expand_conv,
           .expands_if = convolution_expands,
           .takes_activation = true}};
}

}  // namespace smalti::ops
