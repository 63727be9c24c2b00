#include "cuda/lowering.h"

#include <cstring>

#include "ops/framework/operator.h"
#include "ops/math/weights.h"

namespace smalti::cuda {
namespace {

namespace work = ops::work;
using ops::AxisOrder;
using ops::View;

/// As work::Convolve has them, which is ONNX's layout with its last two axes swapped.
View filters_for(ops::Lowering& op, const ops::ConvShape& shape, bool is_depthwise) {
  const int64_t filters = shape.out_channels;
  const int64_t channels = shape.in_channels / shape.groups;
  const int64_t taps = shape.window.taps();
  if (!op.constant(1)) {
    const View given = op.reshape(op.input(1), {filters, channels, taps});
    return op.copy(given, is_depthwise ? AxisOrder{2, 0, 1} : AxisOrder{0, 2, 1});
  }
  const std::string key = fmt::format("device conv {}", is_depthwise);
  return packed_weights(
      op, key, filters * channels * taps, [=](const void* given, const float* scale, float* to) {
        const auto* from = static_cast<const std::byte*>(given);
        for (int64_t filter = 0; filter < filters; ++filter) {
          for (int64_t i = 0; i < channels * taps; ++i, from += sizeof(float)) {
            const int64_t tap = i % taps;
            float& weight = to[is_depthwise ? tap * filters + filter
                                            : (filter * taps + tap) * channels + i / taps];
            std::memcpy(&weight, from, sizeof weight);
            if (scale != nullptr) weight *= scale[filter];
          }
        }
      });
}

}  // namespace

void lower_convolution(ops::Lowering& op, const ops::ConvShape& shape) {
  const AxisOrder order = ops::channels_last(op.rank(0));
  // BLAS cannot read rows that overlap or run backwards.
  View x = op.pitched_input(0, order);
  if (x.pitch(order) < shape.in_channels) x = op.dense_input(0, order);
  const bool is_depthwise = shape.groups == shape.in_channels && shape.groups == shape.out_channels;
  op.emit({.kernel = is_depthwise                  ? "depthwise"
                     : shape.window.is_pointwise() ? "cublas"
                                                   : "gather and cublas",
           .operands = {x, op.pitched_output(order), filters_for(op, shape, is_depthwise),
                        op.dense_input(ops::kBias), op.pitched_input(ops::kResidual, order)},
           .cost = {shape.flops()},
           .work = work::Convolve{shape.window, shape.groups, is_depthwise, op.node().activation}});
}

void lower_product(ops::Lowering& op, ops::MatrixProduct product) {
  const int64_t rows = product.y.shape.end()[-2];
  const int64_t columns = product.y.shape.back();
  const int64_t count = product.y.size() / (rows * columns);
  if (!product.b.present()) {  // BLAS reads a constant as it lies
    product.b = op.input(1);
    product.b.shape = {product.a.shape.back(), columns};
    product.b.strides = {product.constant_strides.row, product.constant_strides.column};
  }
  const auto matrices = [&](const View& view) {
    const Shape shape = {count, view.shape.end()[-2], view.shape.back()};
    const std::optional<View> flat = view.reshaped(shape);
    if (flat && (work::lies_by_rows(*flat) || work::lies_by_rows(flat->permuted({0, 2, 1})))) {
      return *flat;
    }
    return op.copy(view, ops::row_major(view.rank())).reshaped(shape).value();
  };
  View residual = product.residual;
  if (residual.present()) {
    residual = op.with_contiguous_rows(op.reshape(residual, {count * rows, columns}));
  }
  op.emit({.kernel = "cublas",
           .operands = {matrices(product.a), matrices(product.b), matrices(product.y), product.bias,
                        residual},
           .cost = {2.0 * static_cast<double>(product.y.size()) * product.a.shape.back()},
           .work = work::Multiply{product.activation}});
}

}  // namespace smalti::cuda
