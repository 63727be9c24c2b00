#include "base/shape.h"
#include "kernels/convolution.h"
#include "kernels/depthwise.h"
#include "kernels/winograd.h"
#include "ops/families.h"
#include "ops/lowering.h"
#include "ops/partition.h"
#include "ops/windows.h"

namespace smalti::ops {
namespace {

using kernels::Window;

DType check_conv(const Args& args, size_t /*output*/) {
  check_window(args);
  return args.dtype(0);
}

Window window_of(const Args& args) {
  const Shape& weights = args.shape(1);
  require(weights.size() >= 3, "the weights must have a rank of 3 or more");
  return read_window(args, Shape(weights.begin() + 2, weights.end()));
}

Shapes infer_conv(const Args& args) {
  const Window window = window_of(args);
  const Shape& weights = args.shape(1);
  const int64_t groups = args.integer("group", 1);
  require(groups >= 1 && groups <= std::max<int64_t>(weights[0], 1) && weights[0] % groups == 0,
          "{} filters do not divide into {} groups", weights[0], groups);
  require(args.shape(0)[1] == weights[1] * groups,
          "the weights expect {} input channels, but the input has {}", weights[1] * groups,
          args.shape(0)[1]);
  require(!args.has(kBias) || args.shape(kBias) == Shape{weights[0]},
          "the bias must have one entry for each of the {} filters", weights[0]);
  return {window_output_shape(args, window, weights[0])};
}

/// What the three algorithms share.
class ConvStep {
 public:
  /// The operands of a call.
  struct Operands {
    Images input;
    Images residual;
    Images output;
    kernels::Activation activation;

    static const float* weights(const Call& call) { return call.at(4); }
    kernels::Epilogue epilogue(const Call& call) const {
      return {call.at(3), residual.in(call), activation};
    }
  };

  explicit ConvStep(Lowering& op)
      : op_(op),
        order_(channels_last(op.rank(0))),
        views_{op.pitched_input(0, order_), op.pitched_input(kResidual, order_),
               op.pitched_output(order_), op.dense_input(kBias)} {}

  Operands operands() const {
    return {{0, views_[0]}, {1, views_[1]}, {2, views_[2]}, op_.node().activation};
  }

  /// `pack` takes the filters, their scale and the place for `floats` packed weights.
  template <class Pack>
  void emit(std::string kernel, int64_t floats, Pack pack, size_t scratch_bytes,
            std::function<void(const Call&)> run) {
    // Only constant weights are given a scale, so `pack` is not kept beyond it.
    const graph::Constant* scale = op_.constant(kScale);
    const float* factors = scale ? scale->tensor().values<float>().data() : nullptr;
    const std::string key =
        fmt::format("{} {} {}", kernel, op_.integer("group", 1), scale ? scale->id() : 0);
    views_.push_back(op_.packed_input(
        1, key, floats, [=](const void* filters, float* to) { pack(filters, factors, to); }));
    const int64_t filter_size = element_count(std::span(op_.shape(1)).subspan(1));
    op_.emit({.kernel = std::move(kernel),
              .operands = views_,
              .cost = {2.0 * static_cast<double>(views_[2].size()) * filter_size},
              .scratch_bytes = scratch_bytes,
              .run = std::move(run)});
  }

 private:
  Lowering& op_;
  Order order_;
  std::vector<View> views_;
};

void lower_direct(Lowering& op, const Window& window) {
  const int64_t groups = op.integer("group", 1);
  const kernels::Convolution conv(window, groups, op.shape(1)[1], op.shape(1)[0] / groups);
  const int64_t pixels = op.shape(0)[0] * window.output_pixels();
  ConvStep step(op);
  step.emit(
      window.is_pointwise() ? "pointwise" : "direct", conv.packed_size(),
      [=](auto... arguments) { conv.pack(arguments...); }, conv.scratch_bytes(),
      [=, io = step.operands()](const Call& call) {
        // Pieces of pixels share one table of pointers among all groups, so prefer them.
        const bool by_groups = pixels < 96 * call.threads;
        const Partition pieces(call.threads, by_groups ? groups : 1, pixels, conv.layout());
        call.for_each(pieces.count(), [&](int64_t index, void* scratch) {
          const Partition::Piece piece = pieces[index];
          conv.run(io.input.in(call), io.weights(call), io.epilogue(call), io.output.in(call),
                   piece.rows, by_groups ? piece.batch : Range{0, groups}, piece.panels, scratch);
        });
      });
}

void lower_winograd(Lowering& op, const Window& window, int tile) {
  const kernels::Winograd conv(tile, window, op.shape(1)[1], op.shape(1)[0]);
  const int64_t tiles = op.shape(0)[0] * conv.tiles_per_image();
  ConvStep step(op);
  step.emit(
      fmt::format("winograd {0}x{0}", tile), conv.packed_size(),
      [=](auto... arguments) { conv.pack(arguments...); }, conv.scratch_bytes(),
      [=, io = step.operands()](const Call& call) {
        // Threads that share tiles each transform them, so do that only when tiles are few. Such a
        // piece needs a full vector of channels, which a lone last panel may not have.
        const kernels::Panels& layout = conv.layout();
        const int64_t units =
            layout.count() - (layout.columns_of(layout.count() - 1).size() < kernels::lanes());
        const int64_t blocks = ceil_div(tiles, conv.block());
        const int64_t by_tiles = blocks < call.threads ? blocks
                                 : call.threads == 1
                                     ? 1
                                     : std::min(tiles, round_up(blocks, call.threads));
        const int64_t by_panels = std::clamp<int64_t>(call.threads / by_tiles, 1, units);
        call.for_each(by_tiles * by_panels, [&](int64_t index, void* scratch) {
          Range panels = share(units, by_panels, index % by_panels);
          if (panels.end == units) panels.end = layout.count();
          conv.run(io.input.in(call), io.weights(call), io.epilogue(call), io.output.in(call),
                   share(tiles, by_tiles, index / by_panels), panels, scratch);
        });
      });
}

void lower_depthwise(Lowering& op, const Window& window) {
  const int64_t channels = op.shape(0)[1];
  const int64_t rows = op.shape(0)[0] * window.y.output;
  ConvStep step(op);
  step.emit(
      "depthwise", kernels::depthwise_packed_size(channels, window.taps()),
      [=](const void* filters, const float* scale, float* packed) {
        kernels::pack_depthwise(filters, scale, channels, window.taps(), packed);
      },
      0,
      [=, io = step.operands()](const Call& call) {
        const kernels::Depthwise conv = {.window = window,
                                         .channels = channels,
                                         .input = io.input.in(call),
                                         .packed = io.weights(call),
                                         .epilogue = io.epilogue(call),
                                         .output = io.output.in(call)};
        call.split(rows, [&](Range range) { kernels::depthwise(conv, range); });
      });
}

void lower_conv(Lowering& op) {
  Window window = window_of(op);
  // A fused Slice may have cut the output short.
  window.x.output = op.output_shape().back();
  if (op.rank(0) == 4) window.y.output = op.output_shape()[2];

  const Shape& weights = op.shape(1);
  const int64_t groups = op.integer("group", 1);
  if (groups == weights[0] && weights[1] == 1 && groups >= kernels::lanes()) {
    return lower_depthwise(op, window);
  }
  const int tile = groups == 1 && op.constant(1)
                       ? kernels::Winograd::best_tile(window, weights[1], weights[0])
                       : 0;
  tile > 0 ? lower_winograd(op, window, tile) : lower_direct(op, window);
}

}  // namespace

Family convolutions() {
  return {{.name = "Conv",
           .min_inputs = 2,
           .max_inputs = 3,
           .attributes = "auto_pad dilations group kernel_shape pads strides",
           .types = kFloat,
           .check = check_conv,
           .infer = infer_conv,
           .lower = lower_conv,
           .takes_activation = true}};
}

}  // namespace smalti::ops
