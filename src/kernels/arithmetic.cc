#include "kernels/arithmetic.h"

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/arithmetic.cc"
#include <hwy/foreach_target.h>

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
    case Arithmetic::kPrelu: return hn::IfThenElse(a < splat(0), a * b, a);
    case Arithmetic::kMulAdd: return hn::MulAdd(a, b, c);
  }
  return a;
}

template <bool kRepeats>
HWY_INLINE Vec read(const float* row, int64_t column, int64_t count) {
  return kRepeats ? splat(*row) : load_first(row + column, count);
}

template <Arithmetic kOp, bool kRepeatA, bool kRepeatB>
void combine_rows(Rows<const float> a, Rows<const float> b, Rows<const float> c,
                  const Activation& activation, Rows<float> y, int64_t rows, int64_t columns) {
  const Vec low = splat(activation.low());
  const Vec high = splat(activation.high());
  const Grid grid = activation.first_grid();
  const Rounding rounded(grid);
  for (int64_t row = 0; row < rows; ++row) {
    const auto compute = [&](int64_t i, int64_t count) HWY_ATTR {
      const Vec result =
          apply<kOp>(read<kRepeatA>(a.row(row), i, count), read<kRepeatB>(b.row(row), i, count),
                     kOp == Arithmetic::kMulAdd ? read<kRepeatB>(c.row(row), i, count) : low);
      const Vec clipped = clamp(result, low, high);
      store_first(grid ? rounded(clipped) : clipped, y.row(row) + i, count);
    };
    int64_t i = 0;
    for (; i + kLanes <= columns; i += kLanes) compute(i, kLanes);
    if (i < columns) compute(i, columns - i);
  }
}

template <Arithmetic kOp>
constexpr std::array kByRepeats = {&combine_rows<kOp, false, false>,
                                   &combine_rows<kOp, false, true>, &combine_rows<kOp, true, false>,
                                   &combine_rows<kOp, true, true>};

void combine(Arithmetic op, Operand a, Operand b, const float* c, const Activation& activation,
             Rows<float> y, int64_t rows, int64_t columns) {
  using enum Arithmetic;
  static constexpr std::array kTable = {kByRepeats<kAdd>, kByRepeats<kSub>,   kByRepeats<kMul>,
                                        kByRepeats<kDiv>, kByRepeats<kPrelu>, kByRepeats<kMulAdd>};
  const auto kernel = kTable[static_cast<size_t>(op)][2 * a.repeats + b.repeats];
  // Short rows would leave lanes empty. If all meet one row of b, several go as one.
  int64_t joined = 0;
  if (columns < 2 * kLanes && columns % kLanes != 0 && rows >= 4 * kLanes && !a.repeats &&
      !b.repeats && b.rows.stride == 0 && a.rows.stride == columns && y.stride == columns) {
    float repeated[2][2 * kLanes * kLanes];
    for (int64_t i = 0; i < kLanes; ++i) {
      std::copy_n(b.rows.data, columns, repeated[0] + i * columns);
      if (op == kMulAdd) std::copy_n(c, columns, repeated[1] + i * columns);
    }
    const int64_t width = kLanes * columns;
    joined = rows / kLanes * kLanes;
    kernel({a.rows.data, width}, {repeated[0], 0}, {repeated[1], 0}, activation, {y.data, width},
           rows / kLanes, width);
  }
  kernel(a.rows.from(joined, 0), b.rows, {c, b.rows.stride}, activation, y.from(joined, 0),
         rows - joined, columns);
  if (const Activation rest = activation.rest(); !rest.is_identity())
    activate(rest, y, y, rows, columns);
}

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

void combine(Arithmetic op, Operand a, Operand b, const float* c, const Activation& activation,
             Rows<float> y, int64_t rows, int64_t columns) {
  SMALTI_DISPATCH(combine)(op, a, b, c, activation, y, rows, columns);
}

}  // namespace smalti::kernels
#endif
