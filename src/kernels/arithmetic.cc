#include "kernels/arithmetic.h"

#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/arithmetic.cc"
#include <hwy/foreach_target.h>

#include "kernels/low_precision/stored-inl.h"
#include "kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

template <Arithmetic kOp>
HWY_INLINE Vec apply(Vec a, Vec b, Vec c) {
  switch (kOp) {
    case Arithmetic::kAdd: return a + b;
    case Arithmetic::kSub: return a - b;
    case Arithmetic::kMul: return a * b;
    case Arithmetic::kDiv: return a / b;
    case Arithmetic::kPrelu: return leaky_relu(a, b);
    case Arithmetic::kMulAdd: return hn::MulAdd(a, b, c);
  }
  return a;
}

template <bool kRepeats, bool kMayBeLevels>
HWY_INLINE Vec read(const std::byte* row, const Operand& x, int64_t column, int64_t count) {
  if (kRepeats) return splat(*reinterpret_cast<const float*>(row));
  return kMayBeLevels && x.rows.size == 1 ? load_levels(row + column, x.grid, count)
                                          : load_stored<4>(row + 4 * column, count);
}

template <Arithmetic kOp, bool kRepeatA, bool kRepeatB, bool kHasLevels>
HWY_FLATTEN void combine_rows(Operand a, Operand b, Rows<const float> c,
                              const Activation& activation, StoredRows<float> y, int64_t rows,
                              int64_t columns) {
  const Vec low = splat(activation.low());
  const Vec high = splat(activation.high());
  const Grid grid = activation.first_grid();
  const Rounding rounded(grid, activation.low(), activation.high());
  for (int64_t row = 0; row < rows; ++row) {
    const std::byte* left = a.rows.row(row);
    const std::byte* right = b.rows.row(row);
    const auto* addend =
        reinterpret_cast<const std::byte*>(kOp == Arithmetic::kMulAdd ? c.row(row) : nullptr);
    std::byte* to = y.row(row);
    const auto result = [&](int64_t i, int64_t count) HWY_ATTR {
      return apply<kOp>(
          read<kRepeatA, kHasLevels>(left, a, i, count),
          read<kRepeatB, kHasLevels>(right, b, i, count),
          kOp == Arithmetic::kMulAdd ? read<kRepeatB, false>(addend, b, i, count) : low);
    };
    const auto levels = [&](int64_t i, int64_t count = kLanes)
                            HWY_ATTR { return rounded.level_of(result(i, count)); };
    const bool gives_levels = kHasLevels && y.size == 1;
    int64_t done = 0;
    // Four vectors narrow in as few instructions as one.
    for (; gives_levels && done + kVectorBytes <= columns; done += kVectorBytes) {
      store_bytes(narrow_to_bytes(levels(done), levels(done + kLanes), levels(done + 2 * kLanes),
                                  levels(done + 3 * kLanes), hn::Zero(kWords)),
                  to + done, kVectorBytes);
    }
    const auto store_floats = [&](const auto& finish) HWY_ATTR {
      for_each_vector(columns, [&](int64_t i, int64_t count) HWY_ATTR {
        store_first(finish(result(i, count)), reinterpret_cast<float*>(to) + i, count);
      });
    };
    if (gives_levels) {
      for_each_vector(columns - done, [&](int64_t i, int64_t count) HWY_ATTR {
        store_low_bytes(levels(done + i, count), to + done + i, count);
      });
    } else if (grid) {
      store_floats(rounded);
    } else {
      store_floats([&](Vec x) HWY_ATTR { return clamp(x, low, high); });
    }
  }
}

template <Arithmetic kOp, bool kHasLevels>
constexpr std::array kByRepeats = {
    &combine_rows<kOp, false, false, kHasLevels>, &combine_rows<kOp, false, true, kHasLevels>,
    &combine_rows<kOp, true, false, kHasLevels>, &combine_rows<kOp, true, true, kHasLevels>};

template <bool kHasLevels>
constexpr auto table_of_operations() {
  using enum Arithmetic;
  return std::array{kByRepeats<kAdd, kHasLevels>,   kByRepeats<kSub, kHasLevels>,
                    kByRepeats<kMul, kHasLevels>,   kByRepeats<kDiv, kHasLevels>,
                    kByRepeats<kPrelu, kHasLevels>, kByRepeats<kMulAdd, kHasLevels>};
}

void combine(Arithmetic op, Operand a, Operand b, const float* c, const Activation& activation,
             StoredRows<float> y, int64_t rows, int64_t columns) {
  static constexpr std::array kTables = {table_of_operations<false>(), table_of_operations<true>()};
  const auto kernel =
      kTables[a.grid || b.grid || y.size == 1][static_cast<size_t>(op)][2 * a.repeats + b.repeats];
  const auto is_dense = [&](Operand x) { return !x.repeats && x.rows.stride == columns; };
  if (is_dense(a) && is_dense(b) && y.stride == columns) columns *= std::exchange(rows, 1);
  // Short rows would leave lanes empty. If all meet one row of b, several go as one.
  int64_t joined = 0;
  if (columns < 2 * kLanes && columns % kLanes != 0 && rows >= 4 * kLanes && !a.repeats &&
      !b.repeats && !b.grid && b.rows.stride == 0 && a.rows.stride == columns &&
      y.stride == columns) {
    float repeated[2][2 * kLanes * kLanes];
    for (int64_t i = 0; i < kLanes; ++i) {
      std::copy_n(b.rows.floats().data, columns, repeated[0] + i * columns);
      if (op == Arithmetic::kMulAdd) std::copy_n(c, columns, repeated[1] + i * columns);
    }
    const int64_t width = kLanes * columns;
    joined = rows / kLanes * kLanes;
    kernel({{a.rows.data, width, a.rows.size}, false, a.grid}, {{repeated[0], 0}}, {repeated[1], 0},
           activation, {y.data, width, y.size}, rows / kLanes, width);
  }
  a.rows = a.rows.from(joined, 0);
  kernel(a, b, {c, b.rows.stride}, activation, y.from(joined, 0), rows - joined, columns);
}

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

void combine(Arithmetic op, Operand a, Operand b, const float* c, const Activation& activation,
             StoredRows<float> y, int64_t rows, int64_t columns) {
  SMALTI_DISPATCH(combine)(op, a, b, c, activation, y, rows, columns);
  if (const Activation rest = activation.rest(); !rest.is_identity())
    activate(rest, y.floats(), y.floats(), rows, columns);
}

}  // namespace smalti::kernels
#endif
