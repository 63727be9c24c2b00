#include "ops/framework/view.h"

#include <algorithm>
#include <numeric>

#include "base/shape.h"

namespace smalti::ops {
namespace {

/// Consecutive axes of two shapes that hold the same elements.
struct Group {
  Range from;
  Range to;
};

/// For shapes of the same size, above zero.
std::vector<Group> groups_of(const Shape& from, const Shape& to) {
  std::vector<Group> groups;
  int64_t i = 0;
  int64_t j = 0;
  while (i < std::ssize(from)) {
    Group group = {{i, i}, {j, j}};
    int64_t from_size = from[i++];
    for (int64_t to_size = 1; from_size != to_size;) {
      if (from_size < to_size) {
        from_size *= from[i++];
      } else {
        to_size *= to[j++];
      }
    }
    group.from.end = i;
    group.to.end = j;
    groups.push_back(group);
  }
  return groups;
}

/// The stride of these axes taken as one, outermost first, if they are evenly spaced.
std::optional<int64_t> joint_stride(const View& view, std::span<const int> axes,
                                    int64_t if_single) {
  std::optional<int64_t> stride;
  int64_t count = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (view.shape[*axis] == 1) continue;
    if (stride && view.strides[*axis] != *stride * count) return std::nullopt;
    if (!stride) stride = view.strides[*axis];
    count *= view.shape[*axis];
  }
  return stride.value_or(if_single);
}

/// Sorting by this, in descending order, puts axes of size 1 outermost.
int64_t spacing(const View& view, int64_t axis) {
  return view.shape[axis] == 1 ? INT64_MAX : std::abs(view.strides[axis]);
}

}  // namespace

AxisOrder row_major(size_t rank) {
  AxisOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

AxisOrder with_innermost(AxisOrder order, int axis) {
  std::erase(order, axis);
  order.push_back(axis);
  return order;
}

Strides dense_strides(const Shape& shape, const AxisOrder& order) {
  Strides strides(shape.size());
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = stride;
    stride *= shape[*axis];
  }
  return strides;
}

int64_t View::size() const { return present() ? element_count(shape) : 0; }

AxisOrder View::order() const {
  AxisOrder order = row_major(rank());
  const auto is_broadcast = [&](int axis) { return spacing(*this, axis) == 0; };
  if (std::none_of(order.begin(), order.end(), is_broadcast)) {
    std::stable_sort(order.begin(), order.end(),
                     [&](int a, int b) { return spacing(*this, a) > spacing(*this, b); });
  }
  return order;
}

bool View::is_dense(const AxisOrder& order) const {
  return size() == 0 || joint_stride(*this, order, 1) == 1;
}

std::optional<int64_t> View::pitch(const AxisOrder& order) const {
  const int64_t width = shape[order.back()];
  if (size() == 0) return width;
  if (width > 1 && strides[order.back()] != 1) return std::nullopt;
  return joint_stride(*this, std::span(order).first(order.size() - 1), width);
}

View View::permuted(const std::vector<int>& axes) const {
  View result = *this;
  for (size_t i = 0; i < axes.size(); ++i) {
    result.shape[i] = shape[axes[i]];
    result.strides[i] = strides[axes[i]];
  }
  return result;
}

View View::broadcast_to(const Shape& target) const {
  View result = {buffer, offset, dtype, target, Strides(target.size()), grid};
  for (size_t i = 0; i < rank(); ++i) {
    if (shape[i] != 1) result.strides[target.size() - rank() + i] = strides[i];
  }
  return result;
}

View View::sliced(int axis, Range range) const {
  View result = *this;
  result.shape[axis] = range.size();
  if (result.size() > 0) result.offset += range.begin * strides[axis];
  return result;
}

std::optional<View> View::reshaped(const Shape& target) const {
  View result = {buffer, offset, dtype, target, Strides(target.size(), 1), grid};
  if (size() == 0) return result;
  const AxisOrder axes = row_major(rank());
  for (const auto& [from, to] : groups_of(shape, target)) {
    auto stride = joint_stride(*this, std::span(axes).subspan(from.begin, from.size()), 1);
    if (!stride) return std::nullopt;
    for (int64_t axis = to.end - 1; axis >= to.begin; --axis) {
      result.strides[axis] = *stride;
      *stride *= target[axis];
    }
  }
  return result;
}

AxisOrder View::order_for_reshape(const Shape& target) const {
  std::vector<Group> groups = groups_of(shape, target);
  const auto tightest = [&](const Group& group) {
    int64_t least = INT64_MAX;
    for (int64_t axis = group.from.begin; axis < group.from.end; ++axis) {
      if (strides[axis] != 0) least = std::min(least, spacing(*this, axis));
    }
    return least;
  };
  std::stable_sort(groups.begin(), groups.end(),
                   [&](const Group& a, const Group& b) { return tightest(a) > tightest(b); });
  AxisOrder order;
  for (const Group& group : groups) {
    for (int64_t axis = group.from.begin; axis < group.from.end; ++axis) {
      order.push_back(static_cast<int>(axis));
    }
  }
  return order;
}

AroundAxes::AroundAxes(const Shape& shape, const AxisOrder& order, int first, int last) {
  int64_t* part = &outer;
  for (const int axis : order) {
    if (axis == first) part = &length;
    *part *= shape[axis];
    if (axis == last) part = &inner;
  }
}

}  // namespace smalti::ops
