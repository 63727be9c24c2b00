#include "cuda/lowering.h"

#include <cstring>

#include "base/shape.h"
#include "cuda/kernels/format.h"
#include "cuda/kernels/stored.h"
#include "ops/framework/operator.h"
#include "ops/math/weights.h"
#include "threads/pool.h"

namespace smalti::cuda {
namespace {

namespace work = ops::work;
using ops::AxisOrder;
using ops::View;

/// What the node's operands are multiplied as.
DType operand_type(const ops::Lowering& op) {
  const auto& low = op.node().quantization;
  return !low ? DType::kFloat32 : low->is_bfloat16() ? kBfloat16 : DType::kFloat16;
}

std::string with_precision(const ops::Lowering& op, const char* kernel) {
  const auto& low = op.node().quantization;
  return low ? fmt::format("{} {}", kernel, low->name()) : kernel;
}

int64_t chunk_elements(DType dtype) { return static_cast<int64_t>(sizeof(Chunk) / size_of(dtype)); }

/// A dense copy, whose last axis is padded to whole chunks.
View padded(ops::Lowering& op, const View& view, DType dtype) {
  Shape shape = view.shape;
  shape.back() = round_up(shape.back(), chunk_elements(dtype));
  View result = op.temporary(dtype, shape, ops::row_major(shape.size()));
  op.emit({.kernel = "pad", .operands = {result, view}, .work = work::PadLines{}});
  return result;
}

/// The same, unless the view can be read in chunks as it lies.
View in_chunks(ops::Lowering& op, const View& view, DType dtype) {
  const auto is_whole = [&](int64_t count) {
    return count >= 0 && count % chunk_elements(dtype) == 0;
  };
  bool fits = view.dtype == dtype && view.strides.back() == 1 && is_whole(view.shape.back()) &&
              is_whole(view.offset);
  for (size_t axis = 0; axis + 1 < view.rank(); ++axis)
    fits &= view.shape[axis] == 1 || is_whole(view.strides[axis]);
  return fits ? view : padded(op, view, dtype);
}

/// What `padded` would make of the node's constant weights, seen with three axes. It is made once,
/// on the CPU. `channel_axis` is that of their factors.
View padded_weights(ops::Lowering& op, const Shape& sizes, const ops::Strides& strides,
                    size_t channel_axis, DType dtype) {
  const Shape shape = {sizes[0], sizes[1], round_up(sizes[2], chunk_elements(dtype))};
  const auto pack_line = [&](const void* given, const float* scale, int64_t i, int64_t j,
                             float* to) {
    const int64_t first = (i * shape[1] + j) * shape[2];
    for (int64_t k = 0; k < shape[2]; ++k) {
      float weight = 0;
      if (k < sizes[2]) {
        const int64_t index = i * strides[0] + j * strides[1] + k * strides[2];
        std::memcpy(&weight, static_cast<const std::byte*>(given) + index * sizeof weight,
                    sizeof weight);
        if (scale != nullptr) weight *= scale[channel_axis == 0 ? i : k];
      }
      if (dtype == DType::kFloat32) {
        to[first + k] = weight;
      } else {
        reinterpret_cast<uint16_t*>(to)[first + k] = narrowed(dtype, weight);
      }
    }
  };
  const auto pack = [&](const void* given, const float* scale, float* to) {
    constexpr int64_t kAtOnce = 32;
    threads::parallel_for(
        ceil_div(sizes[0], kAtOnce), op.packing_threads(), [&](int64_t part, int /*slot*/) {
          for (int64_t i = part * kAtOnce; i < std::min(sizes[0], (part + 1) * kAtOnce); ++i) {
            for (int64_t j = 0; j < sizes[1]; ++j) pack_line(given, scale, i, j, to);
          }
        });
  };
  View view = packed_weights(
      op, fmt::format("device {} {} {}", to_string(sizes), to_string(strides), channel_axis),
      static_cast<int64_t>(checked_bytes(dtype, shape) / sizeof(float)), pack);
  return {view.buffer, 0, dtype, shape, ops::dense_strides(shape, ops::row_major(3))};
}

/// As work::Convolve has them, from ONNX's [filter][channel][tap].
View filters_for(ops::Lowering& op, const ops::ConvShape& conv, bool is_depthwise) {
  const Shape shape = {conv.out_channels, conv.in_channels / conv.groups, conv.window.taps()};
  const AxisOrder axes = is_depthwise ? AxisOrder{1, 2, 0} : AxisOrder{0, 2, 1};
  const DType dtype = is_depthwise ? DType::kFloat32 : operand_type(op);
  if (!op.constant(1)) return padded(op, op.reshape(op.input(1), shape).permuted(axes), dtype);
  const View seen =
      View{.shape = shape, .strides = ops::dense_strides(shape, ops::row_major(3))}.permuted(axes);
  return padded_weights(op, seen.shape, seen.strides, is_depthwise ? 2 : 0, dtype);
}

/// As [pixel][group][channel].
View pixels_for(ops::Lowering& op, const ops::ConvShape& conv, const AxisOrder& order) {
  const View given = op.input(0);
  View x = given.permuted(order);
  const int64_t channels = conv.in_channels / conv.groups;
  x.shape.back() = channels;
  x.shape.insert(x.shape.end() - 1, conv.groups);
  x.strides.insert(x.strides.end() - 1, channels * x.strides.back());
  x = (given.pitch(order) ? in_chunks : padded)(op, x, operand_type(op));
  return x.reshaped({conv.batch * conv.window.input_pixels(), conv.groups, x.shape.back()}).value();
}

}  // namespace

void lower_convolution(ops::Lowering& op, const ops::ConvShape& shape) {
  const AxisOrder order = ops::channels_last(op.rank(0));
  const bool is_depthwise = shape.groups == shape.in_channels && shape.groups == shape.out_channels;
  op.emit({.kernel = with_precision(op, is_depthwise ? "depthwise" : "convolution"),
           .operands = {is_depthwise ? op.pitched_input(0, order) : pixels_for(op, shape, order),
                        op.pitched_output(order), filters_for(op, shape, is_depthwise),
                        op.dense_input(ops::kBias), op.pitched_input(ops::kResidual, order)},
           .cost = {shape.flops()},
           .work = work::Convolve{shape.window, shape.groups, is_depthwise, op.node().activation}});
}

void lower_product(ops::Lowering& op, const ops::MatrixProduct& product) {
  const int64_t rows = product.y.shape.end()[-2];
  const int64_t columns = product.y.shape.back();
  const int64_t depth = product.a.shape.back();
  const int64_t count = product.y.size() / (rows * columns);
  const DType dtype = operand_type(op);
  const auto matrices = [&](View view) {
    Shape shape = {count, view.shape.end()[-2], depth};
    if (const std::optional<View> flat = view.reshaped(shape)) return in_chunks(op, *flat, dtype);
    view = padded(op, view, dtype);
    shape.back() = view.shape.back();
    return view.reshaped(shape).value();
  };
  const auto [down, across] = product.constant_strides;
  const View b = product.b.present()
                     ? matrices(product.b.transposed())
                     : padded_weights(op, {columns, 1, depth}, {across, 0, down}, 0, dtype)
                           .permuted({1, 0, 2});
  View residual = product.residual;
  if (residual.present())
    residual = op.with_contiguous_rows(op.reshape(residual, {count * rows, columns}));
  op.emit({.kernel = with_precision(op, "product"),
           .operands = {matrices(product.a), b, product.y.reshaped({count, rows, columns}).value(),
                        product.bias, residual},
           .cost = {2.0 * static_cast<double>(product.y.size()) * static_cast<double>(depth)},
           .work = work::Multiply{product.activation}});
}

void lower_attention(ops::Lowering& op, ops::Step step) {
  step.kernel = with_precision(op, "attention");
  step.operands[1] = step.operands[1].transposed();
  for (View& operand : std::span(step.operands).first(3))
    operand = in_chunks(op, operand, operand_type(op));
  op.emit(std::move(step));
}

}  // namespace smalti::cuda
