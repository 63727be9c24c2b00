#include <algorithm>
#include <cstring>

#include "base/shape.h"
#include "ops/elementwise.h"
#include "ops/families.h"
#include "ops/take.h"
#include "ops/visit.h"

namespace smalti::ops {
namespace {

int64_t checked_index(int64_t index, int64_t length) {
  require(index >= -length && index < length, "index {} is out of range for an axis of size {}",
          index, length);
  return index < 0 ? index + length : index;
}

int gather_axis(const Args& args) { return normalize_axis(args.integer("axis", 0), args.rank(0)); }

DType check_gather(const Args& args, size_t /*output*/) {
  require(args.dtype(1) == DType::kInt64 || args.dtype(1) == DType::kInt32,
          "the indices must be int32 or int64, but are {}", name_of(args.dtype(1)));
  return args.dtype(0);
}

Shapes infer_gather(const Args& args) {
  Shape shape = args.shape(0);
  const auto at = shape.erase(shape.begin() + gather_axis(args));
  shape.insert(at, args.shape(1).begin(), args.shape(1).end());
  return {shape};
}

void lower_gather(Lowering& op) {
  const int axis = gather_axis(op);
  View picked = op.input(0);
  if (op.constant(1) && element_count(op.shape(1)) == 1) {
    const int64_t index = checked_index(op.ints(1)[0], picked.shape[axis]);
    picked = picked.sliced(axis, {index, index + 1});
  } else {
    picked = take(op, picked, axis, cast(op, op.dense_input(1), DType::kInt64));
  }
  op.alias(0, op.reshape(picked, op.output_shape()));
}

std::vector<Tensor> compute_non_zero(const Args& args, SubgraphRunner* /*subgraphs*/) {
  const Tensor& x = args.constant(0)->tensor();
  return visit(x.dtype(), [&]<class T>(T zero) {
    const T* elements = static_cast<const T*>(x.data());
    const int64_t count = x.size() - std::count(elements, elements + x.size(), zero);
    Tensor result(DType::kInt64, {args.rank(0), count});
    const std::span positions = result.values<int64_t>();
    for (int64_t index = 0, found = 0; index < x.size(); ++index) {
      if (elements[index] == zero) continue;
      for (int64_t axis = args.rank(0), rest = index; axis-- > 0; rest /= x.shape()[axis]) {
        positions[axis * count + found] = rest % x.shape()[axis];
      }
      ++found;
    }
    return std::vector{result};
  });
}

}  // namespace

View take(Lowering& op, const View& x, int axis, const View& indices) {
  const Order order = x.order();
  const View from = x.is_dense(order) ? x : op.copy(x, order);
  const int64_t count = indices.size();
  Shape shape = x.shape;
  shape[axis] = count;
  View y = op.temporary(x.dtype, shape, order);
  const AroundAxes sizes(x.shape, order, axis, axis);
  const int64_t bytes = sizes.inner * static_cast<int64_t>(size_of(x.dtype));
  op.emit({.kernel = "take",
           .operands = {from, indices, y},
           .cost = {0, 2 * y.bytes()},
           .run = [=](const Call& call) {
             const auto* source = call.at<std::byte>(0);
             const auto* picks = call.at<int64_t>(1);
             auto* target = call.at<std::byte>(2);
             call.split(sizes.outer * count, [&](Range range) {
               int64_t matrix = range.begin / count;
               for (int64_t i = range.begin, pick = i % count; i < range.end; ++i) {
                 const int64_t row =
                     matrix * sizes.length + checked_index(picks[pick], sizes.length);
                 if (bytes == 4) {
                   std::memcpy(target + i * 4, source + row * 4, 4);
                 } else {
                   std::memcpy(target + i * bytes, source + row * bytes, bytes);
                 }
                 if (++pick == count) {
                   pick = 0;
                   ++matrix;
                 }
               }
             });
           }});
  return y;
}

View take(Lowering& op, const View& x, int axis, const Ints& indices) {
  const Tensor borrowed(DType::kInt64, {std::ssize(indices)}, indices.data());
  return take(op, x, axis, op.constant_view(borrowed.clone()));
}

Family indexing() {
  return {
      {.name = "Gather",
       .min_inputs = 2,
       .attributes = "axis",
       .own_types = {1},
       .check = check_gather,
       .infer = infer_gather,
       .lower = lower_gather},
      {.name = "NonZero",
       .types = kNumeric | kBool,
       .check = always<DType::kInt64>,
       .compute = compute_non_zero},
  };
}

}  // namespace smalti::ops
