// Operators that go along one axis in order: ranking and running totals.
#include <algorithm>
#include <numeric>

#include "base/shape.h"
#include "kernels/functions/loops.h"
#include "kernels/functions/ranking.h"
#include "ops/framework/expansion.h"
#include "ops/framework/families.h"
#include "ops/framework/lowering.h"
#include "ops/math/elementwise.h"
#include "ops/tensor/sort_keys.h"

namespace smalti::ops {
namespace {

/// So many are kept in order by insertion.
constexpr int64_t kFewRanks = 8;

Shapes infer_ranks(const Args& args) {
  Shape shape = args.shape(0);
  const int64_t k = args.integer("k", 1);
  int64_t& length = shape[args.axis(0)];
  require(k >= 0 && k <= length, "cannot take {} of {} elements", k, length);
  length = k;
  return {shape};
}

/// The position of the one best element, which T can hold.
template <class T>
void lower_best(Lowering& op, int axis) {
  const int64_t length = op.shape(0)[axis];
  AxisOrder order = op.input(0).order();
  if (AroundAxes(op.shape(0), order, axis, axis).inner < 8) {
    // Vectors then run along a long axis, and across a short one.
    order = with_innermost(order, axis);
    if (length < 16) std::rotate(order.begin(), order.end() - 1, order.end());
  }
  const AroundAxes sizes(op.shape(0), order, axis, axis);
  const kernels::Ranking how = {op.flag("largest"), op.flag("last")};
  const auto find = [=, inner = sizes.inner](const T* x, int64_t* y, Range part) {
    if (inner == 1 && length >= 16)
      return kernels::best_of_rows<T>(how, {x + part.begin * length, length}, part.size(), length,
                                      y + part.begin);
    for (int64_t at = part.begin; at < part.end; at = round_up(at + 1, inner)) {
      kernels::best_of_columns<T>(how, {x + at / inner * length * inner + at % inner, inner},
                                  length, std::min(part.end, round_up(at + 1, inner)) - at, y + at);
    }
  };
  op.emit({.kernel = "rank",
           .operands = {cast(op, op.dense_input(0, order), dtype_of<T>()), op.output(0, order)},
           .cost = {8.0 * static_cast<double>(element_count(op.shape(0)))},
           .run = [=](const Call& call) {
             call.split(sizes.outer * sizes.inner,
                        [&](Range part) { find(call.at<T>(0), call.at<int64_t>(1), part); });
           }});
}

/// The positions of the k best elements, best first. Of equals the first is better, unless `last`.
void lower_ranks(Lowering& op) {
  const int axis = op.axis(0);
  const DType given = op.dtype(0);
  if (op.output_shape()[axis] == 1 && op.backend().is_cpu() && given != DType::kUint64 &&
      op.shape(0)[axis] <= INT32_MAX) {
    if (given == DType::kFloat32 || size_of(given) < 4) return lower_best<float>(op, axis);
    return given == DType::kFloat64 ? lower_best<double>(op, axis) : lower_best<int64_t>(op, axis);
  }
  const AxisOrder order = with_innermost(op.input(0).order(), axis);
  const View x = op.dense_input(0, order);
  const int64_t length = x.shape[axis];
  const int64_t k = op.output_shape()[axis];
  // Short rows get their keys together.
  const int64_t together = ceil_div(int64_t{1024}, length);
  const uint64_t flip = op.flag("largest") ? 0 : UINT64_MAX;
  const auto rank_row = [=, last = op.flag("last")](const uint64_t* keys, int64_t* positions,
                                                    int64_t* best) {
    const auto is_better = [&](int64_t a, int64_t b) {
      return keys[a] != keys[b] ? (keys[a] ^ flip) > (keys[b] ^ flip) : last ? a > b : a < b;
    };
    if (k <= kFewRanks) {
      uint64_t worst = 0;
      for (int64_t i = 0; i < length; ++i) {
        if ((keys[i] ^ flip) < worst || (i >= k && !is_better(i, best[k - 1]))) continue;
        int64_t place = std::min(i, k - 1);
        for (; place > 0 && is_better(i, best[place - 1]); --place) best[place] = best[place - 1];
        best[place] = i;
        if (i >= k) worst = keys[best[k - 1]] ^ flip;
      }
      return;
    }
    std::iota(positions, positions + length, int64_t{0});
    if (k * 16 < length) {
      std::partial_sort(positions, positions + k, positions + length, is_better);
    } else {
      std::nth_element(positions, positions + k - 1, positions + length, is_better);
      std::sort(positions, positions + k, is_better);
    }
    std::copy_n(positions, k, best);
  };
  op.emit({.kernel = "rank",
           .operands = {x, op.output(0, order)},
           .cost = {(k == 1 ? 40.0 : 200.0) * static_cast<double>(x.size())},
           .scratch_bytes = checked_bytes(DType::kInt64, {together + 1, length}),
           .work = k == 1 ? work::FindBest{length, op.flag("largest"), op.flag("last")} : Work(),
           .run = [=, rows = x.size() / length, dtype = x.dtype](const Call& call) {
             const int64_t parts = std::min<int64_t>(rows, call.threads);
             call.for_each(parts, [&](int64_t part, void* scratch) {
               const Range range = share(rows, parts, part);
               auto* keys = static_cast<uint64_t*>(scratch) + length;
               for (int64_t first = range.begin; first < range.end; first += together) {
                 const int64_t count = std::min(together, range.end - first);
                 make_sort_keys(dtype, call.at<std::byte>(0) + first * length * size_of(dtype),
                                count * length, keys);
                 int64_t* best = call.at<int64_t>(1) + first * k;
                 for (int64_t row = 0; row < count; ++row)
                   rank_row(keys + row * length, static_cast<int64_t*>(scratch), best + row * k);
               }
             });
           }});
}

template <int kLargest>
void expand_extreme(Expansion& op) {
  const int axis = op.axis(0);
  const Term position = op.in(0).apply(
      "Ranks", {},
      {{"axis", axis}, {"largest", kLargest}, {"last", op.integer("select_last_index", 0)}});
  Shape shape = position.shape();
  if (!op.flag("keepdims", true)) shape.erase(shape.begin() + axis);
  op.result(position.reshape(shape));
}

Operator extreme(std::string_view name, void (*expand)(Expansion&)) {
  return {.name = name,
          .attributes = "axis keepdims select_last_index",
          .types = kNumeric,
          .check = always<DType::kInt64>,
          .expand = expand};
}

void expand_top_k(Expansion& op) {
  const int axis = op.axis(-1);
  const int64_t k = op.has(1) ? convert<int64_t>(op.scalar(1)) : op.attributes().get<int64_t>("k");
  const Term positions = op.in(0).apply(
      "Ranks", {}, {{"axis", axis}, {"k", k}, {"largest", op.integer("largest", 1)}});
  op.result(op.in(0).apply("GatherElements", {positions}, {{"axis", axis}}));
  op.result(positions, 1);
}

int running_axis(const Args& args) {
  return normalize_axis(convert<int64_t>(args.scalar(1)), args.rank(0));
}

struct Running {
  AroundAxes sizes;
  bool multiplies;
  bool exclusive;
  bool reverse;

  template <class T>
  static void run(Running self, const Call& call, Range matrices) {
    const auto [outer, length, inner] = self.sizes;
    const int64_t step = self.reverse ? -inner : inner;
    const T* const input = call.at<T>(0);
    T* const output = call.at<T>(1);
    for (int64_t matrix = matrices.begin; matrix < matrices.end; ++matrix) {
      const int64_t first = (matrix * length + (self.reverse ? length - 1 : 0)) * inner;
      const T* x = input + first;
      T* y = output + first;
      if (inner >= 16 && !self.multiplies) {
        self.exclusive ? std::fill_n(y, inner, T{0}) : std::copy_n(x, inner, y);
        for (int64_t i = 1; i < length; ++i) {
          kernels::plain_loop<kernels::ScalarFunction<kernels::Scalar::kAdd>, T, T, T>(
              y + i * step, {y + (i - 1) * step, x + (i - self.exclusive) * step}, inner);
        }
        continue;
      }
      for (int64_t j = 0; j < inner; ++j) {
        Wrapping<T> total = self.exclusive ? self.multiplies : convert<Wrapping<T>>(x[j]);
        y[j] = static_cast<T>(total);
        for (int64_t i = 1; i < length; ++i) {
          const auto term = convert<Wrapping<T>>(x[j + (i - self.exclusive) * step]);
          total = self.multiplies ? total * term : total + term;
          y[j + i * step] = static_cast<T>(total);
        }
      }
    }
  }
};

void lower_running(Lowering& op) {
  const int axis = running_axis(op);
  const AxisOrder order = op.input(0).order();
  const Running running = {{op.shape(0), order, axis, axis},
                           op.node().op == "CumProd",
                           op.flag("exclusive"),
                           op.flag("reverse")};
  const auto run = visit(op.dtype(0), []<class T>(T /*zero*/) { return &Running::run<T>; });
  op.emit({.kernel = "running total",
           .operands = {op.dense_input(0, order), op.output(0, order)},
           .run = [=](const Call& call) {
             call.split(running.sizes.outer, [&](Range range) { run(running, call, range); });
           }});
}

Operator running(std::string_view name) {
  return {.name = name,
          .min_inputs = 2,
          .attributes = "exclusive reverse",
          .types = kNumeric,
          .static_inputs = {1},
          .infer = same_shape,
          .lower = lower_running};
}

}  // namespace

Family orderings() {
  return {
      {.name = "Ranks",
       .check = always<DType::kInt64>,
       .infer = infer_ranks,
       .lower = lower_ranks,
       .internal = true},
      extreme("ArgMax", expand_extreme<1>),
      extreme("ArgMin", expand_extreme<0>),
      {.name = "TopK",
       .max_inputs = 2,
       .max_outputs = 2,
       .attributes = "axis k largest sorted",
       .types = kNumeric,
       .static_inputs = {1},
       .check = [](const Args& args, size_t i) { return i == 0 ? args.dtype(0) : DType::kInt64; },
       .expand = expand_top_k},
      running("CumSum"),
      running("CumProd"),
  };
}

}  // namespace smalti::ops
