#include <algorithm>
#include <cstring>

#include "base/shape.h"
#include "ops/framework/families.h"
#include "ops/framework/visit.h"
#include "ops/math/elementwise.h"
#include "ops/tensor/scatter.h"
#include "ops/tensor/take.h"

namespace smalti::ops {
namespace {

int gather_axis(const Args& args) { return normalize_axis(args.integer("axis", 0), args.rank(0)); }

Shapes infer_gather(const Args& args) {
  Shape shape = args.shape(0);
  const auto at = shape.erase(shape.begin() + gather_axis(args));
  shape.insert(at, args.shape(1).begin(), args.shape(1).end());
  return {shape};
}

void lower_gather(Lowering& op) {
  const int axis = gather_axis(op);
  const View table = op.table_in_file(0);
  View picked = table.present() ? table : op.input(0);
  if (table.present()) {
    picked = take(op, table, axis, cast(op, op.dense_input(1), DType::kInt64));
    op.emit({.kernel = "check file",
             .operands = {picked},
             .run = [source = op.constant(0)](const Call& /*call*/) { source->check_file(); }});
  } else if (op.constant(1) && element_count(op.shape(1)) == 1) {
    const int64_t index = checked_index(op.ints(1)[0], picked.shape[axis]);
    picked = picked.sliced(axis, {index, index + 1});
  } else {
    picked = take(op, picked, axis, cast(op, op.dense_input(1), DType::kInt64));
  }
  op.alias(0, op.reshape(picked, op.output_shape()));
}

int64_t batch_axes(const Args& args) {
  const int64_t batch = args.integer("batch_dims", 0);
  require(batch >= 0 && batch < std::min(args.rank(0), args.rank(1)), "batch_dims is out of range");
  require(args.shape(1).back() <= args.rank(0) - batch,
          "an index has more entries than there are axes");
  require(std::equal(args.shape(0).begin(), args.shape(0).begin() + batch, args.shape(1).begin()),
          "the data and the indices differ in their batch axes");
  return batch;
}

Shapes infer_gather_nd(const Args& args) {
  const int64_t indexed = batch_axes(args) + args.shape(1).back();
  Shape shape(args.shape(1).begin(), args.shape(1).end() - 1);
  shape.insert(shape.end(), args.shape(0).begin() + indexed, args.shape(0).end());
  return {shape};
}

void lower_gather_nd(Lowering& op) {
  const std::span data = op.shape(0);
  const int64_t batch = batch_axes(op);
  const Shape lengths(data.begin() + batch, data.begin() + batch + op.shape(1).back());
  const int64_t count = element_count(std::span(op.shape(1)).first(op.rank(1) - 1));
  const View rows = op.temporary(DType::kInt64, {count}, {0});
  const int64_t each = count / element_count(data.first(batch));
  op.emit({.kernel = "offsets",
           .operands = {cast(op, op.dense_input(1), DType::kInt64), rows},
           .work = work::LocateRows{lengths, each},
           .run = [=](const Call& call) {
             const int64_t* index = call.at<int64_t>(0);
             for (int64_t i = 0; i < count; ++i) {
               int64_t row = i / each;
               for (const int64_t length : lengths)
                 row = row * length + checked_index(*index++, length);
               call.at<int64_t>(1)[i] = row;
             }
           }});
  const size_t indexed = batch + lengths.size();
  const View table = op.reshape(
      op.input(0), {element_count(data.first(indexed)), element_count(data.subspan(indexed))});
  op.alias(0, op.reshape(take(op, table, 0, rows), op.output_shape()));
}

/// Pairs each element of the indices with the element of the data that it names.
class ElementWalk {
 public:
  ElementWalk(const Shape& data, Shape indices, int axis)
      : shape_(std::move(indices)),
        length_(data[axis]),
        strides_(dense_strides(data, row_major(data.size()))),
        step_(std::exchange(strides_[axis], 0)) {}

  int64_t rows() const { return element_count(std::span(shape_).first(shape_.size() - 1)); }

  /// Calls visit(position among the indices, position in the data).
  template <class Visit>
  void run(const int64_t* indices, Range rows, Visit visit) const {
    const int64_t width = shape_.back(), across = strides_.back(), length = length_, step = step_;
    const int64_t height = shape_.size() > 1 ? shape_.end()[-2] : 1;
    const int64_t down = shape_.size() > 1 ? strides_.end()[-2] : 0;
    for (int64_t row = rows.begin; row < rows.end;) {
      int64_t at = 0;
      for (int64_t axis = std::ssize(shape_) - 1, rest = row; axis-- > 0; rest /= shape_[axis]) {
        at += rest % shape_[axis] * strides_[axis];
      }
      for (const int64_t end = std::min(rows.end, round_up(row + 1, height)); row < end;
           ++row, at += down) {
        for (int64_t i = 0; i < width; ++i)
          visit(row * width + i,
                at + i * across + checked_index(indices[row * width + i], length) * step);
      }
    }
  }

 private:
  Shape shape_;
  int64_t length_;
  Strides strides_;
  int64_t step_;
};

Shapes infer_gather_elements(const Args& args) {
  require(args.rank(1) == args.rank(0), "the indices must have the data's rank");
  const int indexed = gather_axis(args);
  for (int axis = 0; axis < args.rank(0); ++axis) {
    require(axis == indexed || args.shape(1)[axis] <= args.shape(0)[axis],
            "the indices are larger than the data in axis {}", axis);
  }
  return {args.shape(1)};
}

/// For indices that are only repeated along the axes from `rank` on, as when tokens are picked.
void gather_whole_rows(Lowering& op, int rank) {
  View indices = op.input(1);
  indices.shape.resize(rank);
  indices.strides.resize(rank);
  const Shape leading(op.shape(0).begin(), op.shape(0).begin() + rank);
  const View rows = op.temporary(DType::kInt64, {indices.size()}, {0});
  op.emit({.kernel = "offsets",
           .operands = {cast(op, op.copy(indices, row_major(rank)), DType::kInt64), rows},
           .run = [walk = ElementWalk(leading, indices.shape, gather_axis(op))](const Call& call) {
             walk.run(call.at<int64_t>(0), {0, walk.rows()},
                      [to = call.at<int64_t>(1)](int64_t i, int64_t at) { to[i] = at; });
           }});
  const int64_t width = element_count(std::span(op.shape(0)).subspan(rank));
  const View table = op.reshape(op.dense_input(0), {element_count(leading), width});
  op.alias(0, op.reshape(take(op, table, 0, rows), op.output_shape()));
}

void lower_gather_elements(Lowering& op) {
  const View indices = op.input(1);
  const int axis = gather_axis(op);
  int rank = static_cast<int>(op.rank(0));
  while (rank - 1 > axis && indices.strides[rank - 1] == 0 &&
         indices.shape[rank - 1] == op.shape(0)[rank - 1])
    --rank;
  if (rank < op.rank(0)) return gather_whole_rows(op, rank);

  const auto gather = visit_bits(op.dtype(0), []<class T>(T /*zero*/) {
    return +[](const Call& call, const ElementWalk& walk, Range rows) {
      walk.run(
          call.at<int64_t>(1), rows,
          [from = call.at<T>(0), to = call.at<T>(2)](int64_t i, int64_t at) { to[i] = from[at]; });
    };
  });
  op.emit({.kernel = "gather elements",
           .operands = {op.dense_input(0), cast(op, op.dense_input(1), DType::kInt64),
                        op.output(0, row_major(op.rank(0)))},
           .run = [gather, walk = ElementWalk(op.shape(0), op.shape(1), axis)](const Call& call) {
             call.split(walk.rows(), [&](Range rows) { gather(call, walk, rows); });
           }});
}

Combination combination_of(const Args& args) {
  return static_cast<Combination>(args.choice("reduction", {"none", "add", "mul", "max", "min"}));
}

template <class T>
T combined(Combination how, T old, T update) {
  switch (how) {
    case Combination::kReplace: return update;
    case Combination::kAdd: return static_cast<T>(Wrapping<T>(old) + Wrapping<T>(update));
    case Combination::kMul: return static_cast<T>(Wrapping<T>(old) * Wrapping<T>(update));
    case Combination::kMax: return std::max(old, update);
    case Combination::kMin: return std::min(old, update);
  }
  return update;
}

DType check_scatter_elements(const Args& args, size_t output) {
  require_support(combination_of(args) != Combination::kAdd || args.dtype(0) != DType::kBool,
                  "a sum of booleans");
  return check_indices(args, output);
}

Shapes infer_scatter_elements(const Args& args) {
  require(infer_gather_elements(args)[0] == args.shape(2),
          "the updates must have the indices' shape");
  return {args.shape(0)};
}

void lower_scatter_elements(Lowering& op) {
  const View y = op.output(0, row_major(op.rank(0)));
  op.copy(op.input(0), y);
  const auto scatter = visit(y.dtype, []<class T>(T /*zero*/) {
    return +[](const Call& call, const ElementWalk& walk, Combination how) {
      // On one thread, so that of equal indices the last wins.
      walk.run(call.at<int64_t>(1), {0, walk.rows()},
               [how, to = call.at<T>(0), from = call.at<T>(2)](int64_t i, int64_t at) {
                 to[at] = combined(how, to[at], from[i]);
               });
    };
  });
  op.emit({.kernel = "scatter elements",
           .operands = {y, cast(op, op.dense_input(1), DType::kInt64), op.dense_input(2)},
           .run = [scatter, walk = ElementWalk(op.shape(0), op.shape(1), gather_axis(op)),
                   how = combination_of(op)](const Call& call) { scatter(call, walk, how); }});
}

Operator scatter_elements(std::string_view name) {
  return {.name = name,
          .min_inputs = 3,
          .attributes = "axis reduction",
          .own_types = {1},
          .check = check_scatter_elements,
          .infer = infer_scatter_elements,
          .lower = lower_scatter_elements};
}

void take_rows(const std::byte* from, int64_t rows, int64_t bytes, std::span<const int64_t> picks,
               std::byte* to) {
  const auto take = [=](auto size) {
    for (std::byte* next = to; const int64_t pick : picks) {
      const bool is_plain = static_cast<uint64_t>(pick) < static_cast<uint64_t>(rows);
      std::memcpy(next, from + (is_plain ? pick : checked_index(pick, rows)) * size, size);
      next += size;
    }
  };
  switch (bytes) {
    case 1: return take(std::integral_constant<int64_t, 1>());
    case 4: return take(std::integral_constant<int64_t, 4>());
    case 8: return take(std::integral_constant<int64_t, 8>());
    default: return take(bytes);
  }
}

}  // namespace

View take(Lowering& op, const View& x, int axis, const View& indices) {
  const AxisOrder order = x.order();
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
           .work = work::Take{sizes},
           .run = [=](const Call& call) {
             const auto* source = call.at<std::byte>(0);
             const auto* picks = call.at<int64_t>(1);
             auto* target = call.at<std::byte>(2);
             call.split(sizes.outer * count, [&](Range range) {
               for (int64_t i = range.begin; i < range.end;) {
                 const Range some = {i % count, std::min(count, i % count + range.end - i)};
                 take_rows(source + i / count * sizes.length * bytes, sizes.length, bytes,
                           {picks + some.begin, picks + some.end}, target + i * bytes);
                 i += some.size();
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
       .check = check_indices,
       .infer = infer_gather,
       .lower = lower_gather},
      {.name = "GatherND",
       .min_inputs = 2,
       .attributes = "batch_dims",
       .own_types = {1},
       .check = check_indices,
       .infer = infer_gather_nd,
       .lower = lower_gather_nd},
      {.name = "GatherElements",
       .min_inputs = 2,
       .attributes = "axis",
       .own_types = {1},
       .check = check_indices,
       .infer = infer_gather_elements,
       .lower = lower_gather_elements},
      scatter_elements("ScatterElements"),
      scatter_elements("Scatter"),
  };
}

}  // namespace smalti::ops
