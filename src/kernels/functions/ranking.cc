#include "kernels/functions/ranking.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/functions/ranking.cc"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

/// The best so far in each lane, as an integer that is greater for a better float.
class Leaders {
 public:
  HWY_INLINE explicit Leaders(Ranking how)
      : flip_(hn::Set(kInts, how.largest ? 0 : -1)), handicap_(hn::Set(kInts, how.last ? 1 : 0)) {}

  HWY_INLINE void add(Vec x, Ints position) {
    x += splat(0);  // Where denormals count as zero, they must do so in their bits too.
    // Every NaN has the same key, just above infinity's.
    const Ints magnitude = hn::Min(hn::BitCast(kInts, hn::Abs(x)), hn::Set(kInts, 0x7F800001));
    const Ints sign = hn::BitCast(kInts, hn::VecFromMask(kFloats, x < splat(0))) ^ flip_;
    const Ints key = (magnitude ^ sign) - sign;
    positions = hn::IfThenElse(key + handicap_ > keys, position, positions);
    keys = hn::Max(keys, key);
  }

  Ints keys = hn::Set(kInts, INT32_MIN);
  Ints positions = hn::Zero(kInts);

 private:
  Ints flip_, handicap_;
};

void best_of_rows(Ranking how, Rows<const float> x, int64_t rows, int64_t columns, int64_t* y) {
  for (int64_t row = 0; row < rows; ++row) {
    Leaders leaders(how);
    for (int64_t vector = 0; vector * kLanes < columns; ++vector) {
      const int64_t first = overlapping_start(vector, columns);
      leaders.add(load(x.row(row) + first), hn::Set(kInts, first));
    }
    const Ints positions = leaders.positions + hn::Iota(kInts, 0);
    const auto is_best = leaders.keys == hn::MaxOfLanes(kInts, leaders.keys);
    y[row] = hn::GetLane(how.last ? hn::MaxOfLanes(kInts, hn::IfThenElseZero(is_best, positions))
                                  : hn::MinOfLanes(kInts, hn::IfThenElse(is_best, positions,
                                                                         hn::Set(kInts, columns))));
  }
}

void best_of_columns(Ranking how, Rows<const float> x, int64_t rows, int64_t columns, int64_t* y) {
  for_each_vector(columns, [&](int64_t i, int64_t count) HWY_ATTR {
    Leaders leaders(how);
    for (int64_t row = 0; row < rows; ++row)
      leaders.add(load_first(x.row(row) + i, count), hn::Set(kInts, row));
    int32_t positions[kLanes];
    hn::StoreU(leaders.positions, kInts, positions);
    std::copy_n(positions, count, y + i);
  });
}

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

void best_of_rows(Ranking how, Rows<const float> x, int64_t rows, int64_t columns, int64_t* y) {
  SMALTI_DISPATCH(best_of_rows)(how, x, rows, columns, y);
}

void best_of_columns(Ranking how, Rows<const float> x, int64_t rows, int64_t columns, int64_t* y) {
  SMALTI_DISPATCH(best_of_columns)(how, x, rows, columns, y);
}

}  // namespace smalti::kernels
#endif
