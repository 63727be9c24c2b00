#include "ops/control/tensor_lists.h"

#include <algorithm>

#include "base/shape.h"
#include "ops/framework/args.h"

namespace smalti::ops {
namespace {

/// From one position along the axis to the next.
int64_t bytes_after(int axis, const Tensor& tensor) {
  return element_count(std::span(tensor.shape()).subspan(axis + 1)) * size_of(tensor.dtype());
}

/// Copies `count` positions along an axis, between tensors that differ in that axis alone.
void copy_along(int axis, int64_t count, const Tensor& from, int64_t from_start, Tensor& to,
                int64_t to_start) {
  if (from.size() == 0 || to.size() == 0) return;
  const std::span shape = to.shape();
  const int64_t bytes = bytes_after(axis, to);
  const int64_t outer = element_count(shape.first(axis));
  for (int64_t i = 0; i < outer; ++i) {
    std::copy_n(
        static_cast<const std::byte*>(from.data()) + (i * from.shape()[axis] + from_start) * bytes,
        count * bytes, static_cast<std::byte*>(to.data()) + (i * shape[axis] + to_start) * bytes);
  }
}

}  // namespace

Tensor slice_of(const Tensor& tensor, int axis, Range range) {
  Shape shape = tensor.shape();
  shape[axis] = range.size();
  Tensor part(tensor.dtype(), std::move(shape));
  copy_along(axis, range.size(), tensor, range.begin, part, 0);
  return part;
}

Tensor item_of(const Tensor& tensor, int axis, int64_t index) {
  Shape shape = tensor.shape();
  shape.erase(shape.begin() + axis);
  return reshaped(slice_of(tensor, axis, {index, index + 1}), std::move(shape));
}

Tensor items_at(const Tensor& tensor, int axis, std::span<const int64_t> indices) {
  Shape shape = tensor.shape();
  shape[axis] = std::ssize(indices);
  Tensor picked(tensor.dtype(), std::move(shape));
  if (picked.size() == 0) return picked;
  const int64_t bytes = bytes_after(axis, picked);
  const auto* from = static_cast<const std::byte*>(tensor.data());
  auto* to = static_cast<std::byte*>(picked.data());
  for (const std::byte* end = to + picked.size() * size_of(picked.dtype()); to != end;
       from += tensor.shape()[axis] * bytes) {
    for (const int64_t index : indices) to = std::copy_n(from + index * bytes, bytes, to);
  }
  return picked;
}

Tensor reshaped(const Tensor& tensor, Shape shape) {
  return {tensor.dtype(), std::move(shape), tensor.data(), std::make_shared<Tensor>(tensor)};
}

Tensor concatenate(std::span<const Tensor> tensors, int64_t axis) {
  require(!tensors.empty(), "there is nothing to join");
  Shape shape = tensors[0].shape();
  const int along = normalize_axis(axis, std::ssize(shape));
  shape[along] = 0;
  for (const Tensor& tensor : tensors) {
    Shape other = tensor.shape();
    if (other.size() == shape.size()) other[along] = shape[along];
    if (other != shape) {
      fail("cannot join {} and {}", to_string(tensors[0].shape()), to_string(tensor.shape()));
    }
    shape[along] += tensor.shape()[along];
    element_count(shape);
  }
  Tensor whole(tensors[0].dtype(), std::move(shape));
  int64_t start = 0;
  for (const Tensor& tensor : tensors) {
    copy_along(along, tensor.shape()[along], tensor, 0, whole, start);
    start += tensor.shape()[along];
  }
  return whole;
}

Tensor stack(std::span<const Tensor> tensors, int64_t axis) {
  std::vector<Tensor> layers;
  for (const Tensor& tensor : tensors) {
    Shape shape = tensor.shape();
    shape.insert(shape.begin() + normalize_axis(axis, std::ssize(shape) + 1), 1);
    layers.push_back(reshaped(tensor, std::move(shape)));
  }
  return concatenate(layers, axis);
}

}  // namespace smalti::ops
