#include "ops/tensor/scatter.h"

#include <algorithm>
#include <cmath>

#include "base/shape.h"
#include "kernels/rows.h"
#include "ops/framework/families.h"
#include "ops/framework/visit.h"
#include "ops/math/elementwise.h"
#include "ops/math/halves.h"

namespace smalti::ops {
namespace {

template <class T, Combination kCombination>
T combined(T a, T b) {
  if (kCombination == Combination::kAdd) return static_cast<T>(Wrapping<T>(a) + Wrapping<T>(b));
  if (kCombination == Combination::kMul) return static_cast<T>(Wrapping<T>(a) * Wrapping<T>(b));
  return (kCombination == Combination::kMax ? b > a : b < a) || std::isnan(b) ? b : a;
}

template <class T, Combination kCombination>
void combine(std::byte* to, const std::byte* from, int64_t count) {
  T* a = reinterpret_cast<T*>(to);
  std::transform(a, a + count, reinterpret_cast<const T*>(from), a,
                 [](T x, T y) { return combined<T, kCombination>(x, y); });
}

void add_all_halves(std::byte* to, const std::byte* from, int64_t count) {
  auto* a = reinterpret_cast<uint16_t*>(to);
  std::transform(a, a + count, reinterpret_cast<const uint16_t*>(from), a,
                 [](uint16_t x, uint16_t y) { return add_halves(x, y); });
}

size_t reduction_of(const Args& args) {
  return args.choice("reduction", {"none", "add", "mul", "max", "min"});
}

DType check_scatter(const Args& args, size_t output) {
  reduction_of(args);
  return check_indices(args, output);
}

Shapes infer_scatter(const Args& args) {
  const Shape& data = args.shape(0);
  Shape expected = args.shape(1);
  require(!expected.empty() && expected.back() <= args.rank(0),
          "the indices' last axis must be no longer than the data's rank");
  const int64_t depth = expected.back();
  expected.pop_back();
  expected.insert(expected.end(), data.begin() + depth, data.end());
  require(args.shape(2) == expected, "the updates must be {}", to_string(expected));
  return {data};
}

/// Turns each tuple of positions along the `leading` axes into the number of a row.
void flatten(const int64_t* tuples, const Shape& leading, std::span<int64_t> rows) {
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    rows[i] = 0;
    for (const int64_t length : leading) {
      const int64_t position = *tuples++;
      require(position >= -length && position < length,
              "index {} at position {} is out of range for an axis of size {}", position, i,
              length);
      rows[i] = rows[i] * length + (position < 0 ? position + length : position);
    }
  }
}

void lower_scatter(Lowering& op) {
  const std::span shape = op.shape(0);
  const std::span tuples = op.shape(1);
  const Shape leading(shape.begin(), shape.begin() + tuples.back());
  const int64_t count = element_count(tuples.first(tuples.size() - 1));
  const int64_t width = element_count(shape.subspan(leading.size()));
  const auto bytes = width * static_cast<int64_t>(size_of(op.dtype(0)));
  const size_t reduction = reduction_of(op);
  const Combine reduce = reduction > 0 ? combine_for(op.dtype(0), Combination(reduction)) : nullptr;
  op.emit({.kernel = "scatter",
           .operands = {op.dense_input(0), cast(op, op.dense_input(1), DType::kInt64),
                        op.dense_input(2), op.output(0, row_major(shape.size()))},
           .scratch_bytes = checked_bytes(DType::kInt64, {count}),
           .run = [=, rows = element_count(leading)](const Call& call) {
             const std::span index(reinterpret_cast<int64_t*>(call.scratch), count);
             flatten(call.at<int64_t>(1), leading, index);
             const auto* updates = call.at<std::byte>(2);
             auto* y = call.at<std::byte>(3);
             kernels::replace_rows({1, rows, bytes, reduce != nullptr ? index.first(0) : index},
                                   call.at<std::byte>(0), updates, y, call.threads);
             // In order and on one thread, as the order of a sum decides its bits.
             for (int64_t i = 0; i < count && reduce != nullptr; ++i) {
               reduce(y + index[i] * bytes, updates + i * bytes, width);
             }
           }});
}

}  // namespace

Combine combine_for(DType dtype, Combination combination) {
  if (dtype == DType::kBool && combination == Combination::kAdd) combination = Combination::kMax;
  // For index_copy. A model's float16 has been widened by now.
  if (dtype == DType::kFloat16 && combination == Combination::kAdd) return add_all_halves;
  return visit(dtype, [&]<class T>(T /*zero*/) -> Combine {
    switch (combination) {
      case Combination::kAdd: return combine<T, Combination::kAdd>;
      case Combination::kMul: return combine<T, Combination::kMul>;
      case Combination::kMax: return combine<T, Combination::kMax>;
      default: return combine<T, Combination::kMin>;
    }
  });
}

Family scatter() {
  return {{.name = "ScatterND",
           .min_inputs = 3,
           .attributes = "reduction",
           .own_types = {1},
           .check = check_scatter,
           .infer = infer_scatter,
           .lower = lower_scatter}};
}

}  // namespace smalti::ops
