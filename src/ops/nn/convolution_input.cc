#include "ops/nn/convolution_input.h"

#include "kernels/low_precision/staging.h"

namespace smalti::ops {
namespace {

View rounded_to(Lowering& op, kernels::Grid grid, const AxisOrder& order) {
  View rounded = op.temporary(grid ? DType::kUint8 : DType::kUint16, op.shape(0), order);
  op.emit({.kernel = "round",
           .operands = {op.dense_input(0, order), rounded},
           .run = [=, count = rounded.size()](const Call& call) {
             call.split(count, [&](Range part) {
               kernels::narrow(kernels::Rows<float>{call.at(0) + part.begin}, part.size(), grid,
                               call.at<std::byte>(1) + part.begin * (grid ? 1 : 2));
             });
           }});
  return rounded;
}

ConvInput rounded_by_image(Lowering& op, const AxisOrder& order) {
  enum : size_t { kImages, kLevels, kGrids, kExtents };
  const int64_t batch = op.shape(0)[0];
  const View images = op.dense_input(0, order);
  const int64_t size = images.size() / batch;
  const int64_t parts = ceil_div(size, 16 << 10);
  ConvInput result = {op.temporary(DType::kUint8, images.shape, order),
                      op.temporary(DType::kFloat32, {batch, 2}, {0, 1})};
  const auto run = [=, stored = Images(kImages, images)](const Call& call) {
    const auto for_parts = [&](auto visit) {
      call.split(batch * parts, [&](Range some) {
        for (int64_t index = some.begin; index < some.end; ++index) {
          const Range part = share(size, parts, index % parts);
          visit(index, index / parts * size + part.begin, part.size());
        }
      });
    };
    auto* grids = call.at<kernels::Grid>(kGrids);
    for_parts([&](int64_t index, int64_t first, int64_t count) {
      call.at<kernels::Extent>(kExtents)[index] =
          kernels::extent_of(stored.stored(call).from(0, first), count);
    });
    for (int64_t image = 0; image < batch; ++image)
      grids[image] = grid_spanning(kernels::extent_of(call.matrix(kExtents, image), 2 * parts));
    for_parts([&](int64_t index, int64_t first, int64_t count) {
      kernels::narrow(stored.stored(call).from(0, first), count, grids[index / parts],
                      call.at<std::byte>(kLevels) + first);
    });
  };
  op.emit({.kernel = "round",
           .operands = {images, result.images, result.grids,
                        op.temporary(DType::kFloat32, {batch, parts, 2}, {0, 1, 2})},
           .run = run});
  return result;
}

}  // namespace

ConvInput convolution_input(Lowering& op, const ConvShape& shape) {
  const AxisOrder order = channels_last(op.rank(0));
  if (shape.is_by_image()) return rounded_by_image(op, order);
  const std::optional<kernels::Quantization>& low = shape.quantization;
  if (low && !low->is_by_row() && op.dtype(0) == DType::kFloat32 &&
      (!shape.is_direct() ||
       (shape.reads_pixels_often() && !shape.direct().low_precision()->shifts())))
    return {rounded_to(op, low->input, order)};
  const bool joins_pixels = shape.abreast > 1 || (shape.is_direct() && shape.direct().joins_taps());
  return {joins_pixels ? op.dense_input(0, order) : op.pitched_input(0, order)};
}

}  // namespace smalti::ops
