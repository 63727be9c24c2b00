// What Conv shares with chains of convolutions, and with the pass that makes them.
#pragma once

#include "kernels/conv/convolution.h"
#include "kernels/conv/whole_winograd.h"
#include "kernels/conv/winograd.h"
#include "kernels/low_precision/level_depthwise.h"
#include "ops/framework/lowering.h"
#include "ops/nn/windows.h"

namespace smalti::ops {

/// A Conv node whose shapes are known.
struct ConvShape {
  explicit ConvShape(const Args& args);

  int64_t group_width() const { return in_channels / groups; }
  bool is_direct() const { return !is_depthwise && winograd_tile == 0; }
  bool reads_pixels_often() const {
    return window.taps() * window.output_pixels() >= 2 * window.input_pixels();
  }
  bool is_by_image() const { return quantization && quantization->is_by_image; }
  bool is_strided_winograd() const { return winograd_tile > 0 && window.x.stride > 1; }
  kernels::Convolution direct(int64_t ring_rows = 0) const {
    return {window,    groups,       group_width(), out_channels / groups,
            ring_rows, quantization, may_rearrange, abreast};
  }
  kernels::Winograd winograd(int64_t ring_rows = 0) const {
    return {winograd_tile, is_compact, window, in_channels, out_channels, ring_rows};
  }
  kernels::WholeWinograd whole_winograd() const {
    return {window, in_channels, out_channels, *quantization};
  }
  /// For one image in low precision. It is infinite where that cannot run.
  double cost_of_whole_winograd() const;
  kernels::LevelDepthwise level_depthwise() const {
    return {window, out_channels, group_width(), quantization->input};
  }
  /// With as many pixels abreast as pay. The output may then be a little wider.
  ConvShape with_pixels_abreast() const;
  double flops() const;
  /// Of one image, as a share of its cost in float32.
  double cost_in(const kernels::Quantization& wanted, bool only_directly = false) const;

  kernels::Window window;
  int64_t batch;
  int64_t groups;
  int64_t in_channels;
  int64_t out_channels;
  /// In float32, products of whole numbers stay exact only as plain multiply-adds.
  bool may_rearrange;
  /// The algorithm, chosen by the shape of one image.
  bool is_depthwise;
  int winograd_tile = 0;
  /// It changes no bit, so it may depend on where the output lies.
  int64_t abreast = 1;
  /// The form of Winograd's weights, which may depend on the batch as it changes no bit.
  bool is_compact = false;
  std::optional<kernels::Quantization> quantization;
};

/// One convolution's weights, bias, residual and factors among a step's operands.
class ConvOperands {
 public:
  /// Packs the weights for the shape's algorithm, and appends the four to `operands`.
  ConvOperands(Lowering& op, const ConvShape& shape, std::vector<View>& operands);

  const float* weights(const Call& call) const { return call.at(first_); }
  size_t residual_operand() const { return first_ + 2; }
  kernels::Grid sums() const { return sums_; }
  /// From output pixel `first_pixel` on.
  kernels::Epilogue epilogue(const Call& call, int64_t first_pixel = 0) const {
    kernels::Activation activation = activation_;
    activation.factors = call.at(first_ + 3);
    return {call.at(first_ + 1), residual_.stored(call).from(first_pixel, 0), activation, sums_};
  }

 private:
  size_t first_;
  Images residual_;
  kernels::Activation activation_;
  kernels::Grid sums_;
};

}  // namespace smalti::ops
