// Where a value lies while a plan runs.
//
// Shapes are always the model's own. Layout is only a matter of strides: channels-last data is an
// NCHW value whose C has stride 1, and a Transpose, Slice or Split is another view of one buffer.
#pragma once

#include <optional>
#include <vector>

#include "base/arithmetic.h"
#include "kernels/quantization.h"
#include "smalti/tensor.h"

namespace smalti::ops {

/// The axes in the order of memory, outermost first.
using AxisOrder = std::vector<int>;
/// In elements.
using Strides = std::vector<int64_t>;

AxisOrder row_major(size_t rank);
/// `order` with `axis` moved to the inside.
AxisOrder with_innermost(AxisOrder order, int axis);
inline AxisOrder channels_last(size_t rank) { return with_innermost(row_major(rank), 1); }
Strides dense_strides(const Shape& shape, const AxisOrder& order);

struct View {
  /// Negative for an optional operand that is left out.
  int buffer = -1;
  /// In elements.
  int64_t offset = 0;
  DType dtype = DType::kFloat32;
  Shape shape;
  Strides strides;
  /// As in graph::Value.
  kernels::Grid grid;

  bool holds_floats() const { return dtype == DType::kFloat32 || grid; }
  bool present() const { return buffer >= 0; }
  size_t rank() const { return shape.size(); }
  int64_t size() const;
  double bytes() const { return static_cast<double>(size() * size_of(dtype)); }

  /// The order that is nearest to these strides.
  AxisOrder order() const;
  bool is_dense(const AxisOrder& order) const;
  /// Whether the innermost axis is contiguous and the others form one evenly spaced sequence of
  /// such rows. If so, the distance between rows.
  std::optional<int64_t> pitch(const AxisOrder& order) const;

  View permuted(const std::vector<int>& axes) const;
  View broadcast_to(const Shape& target) const;
  View sliced(int axis, Range range) const;
  /// Absent if the strides do not allow it.
  std::optional<View> reshaped(const Shape& target) const;
  /// An order to copy into, as near to this view's as can be, that allows the reshape.
  AxisOrder order_for_reshape(const Shape& target) const;
};

/// A dense view as a three-dimensional array around the axes [first, last] of its order.
struct AroundAxes {
  AroundAxes(const Shape& shape, const AxisOrder& order, int first, int last);
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

}  // namespace smalti::ops
