#include "kernels/functions/ranking.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/functions/ranking.cc"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

/// The best so far in each lane, as an integer that is greater for a better number.
template <class T>
class Leaders {
 public:
  using Key = hwy::MakeSigned<T>;
  static constexpr hn::ScalableTag<T> kNumbers{};
  static constexpr hn::ScalableTag<Key> kKeys{};
  static constexpr int64_t kWidth = hn::MaxLanes(kNumbers);
  using Keys = hn::Vec<decltype(kKeys)>;

  HWY_INLINE explicit Leaders(Ranking how)
      : flip_(hn::Set(kKeys, how.largest ? 0 : -1)), last_(how.last) {}

  HWY_INLINE void add(const T* from, int64_t count, int64_t position) {
    const Keys key = key_of(read(from, count));
    const auto wins = last_ ? hn::Not(keys > key) : key > keys;
    positions = hn::IfThenElse(wins, hn::Set(kKeys, position), positions);
    keys = sizeof(T) == 4 ? hn::Max(keys, key) : hn::IfThenElse(wins, key, keys);
  }

  Keys keys = hn::Set(kKeys, hwy::LowestValue<Key>());
  Keys positions = hn::Zero(kKeys);

 private:
  static HWY_INLINE auto read(const T* from, int64_t count) {
    if constexpr (std::is_same_v<T, float>)
      return load_first(from, count);
    else
      return count == kWidth ? hn::LoadU(kNumbers, from) : load_pieces(kNumbers, from, count);
  }

  HWY_INLINE Keys key_of(hn::Vec<decltype(kNumbers)> x) const {
    if constexpr (std::is_integral_v<T>) {
      return x ^ flip_;
    } else {
      x += hn::Zero(kNumbers);  // Where denormals count as zero, they must do so in their bits too.
      // Every NaN has the same key, just above infinity's.
      const Keys magnitude =
          hn::Min(hn::BitCast(kKeys, hn::Abs(x)), hn::Set(kKeys, hwy::ExponentMask<T>() + 1));
      const Keys sign =
          hn::BitCast(kKeys, hn::VecFromMask(kNumbers, x < hn::Zero(kNumbers))) ^ flip_;
      return (magnitude ^ sign) - sign;
    }
  }

  Keys flip_;
  bool last_;
};

template <class T>
HWY_FLATTEN void best_of_rows(Ranking how, Rows<const T> x, int64_t rows, int64_t columns,
                              int64_t* y) {
  constexpr auto kKeys = Leaders<T>::kKeys;
  constexpr int64_t kWidth = Leaders<T>::kWidth;
  for (int64_t row = 0; row < rows; ++row) {
    Leaders<T> leaders(how);
    for (int64_t i = 0; i < columns; i += kWidth) {
      const int64_t first = std::min(i, columns - kWidth);
      leaders.add(x.row(row) + first, kWidth, first);
    }
    const auto positions = leaders.positions + hn::Iota(kKeys, 0);
    const auto is_best = leaders.keys == hn::MaxOfLanes(kKeys, leaders.keys);
    y[row] = hn::GetLane(how.last ? hn::MaxOfLanes(kKeys, hn::IfThenElseZero(is_best, positions))
                                  : hn::MinOfLanes(kKeys, hn::IfThenElse(is_best, positions,
                                                                         hn::Set(kKeys, columns))));
  }
}

template <class T>
HWY_FLATTEN void best_of_columns(Ranking how, Rows<const T> x, int64_t rows, int64_t columns,
                                 int64_t* y) {
  constexpr int64_t kWidth = Leaders<T>::kWidth;
  for_each_vector<kWidth>(columns, [&](int64_t i, int64_t count) HWY_ATTR {
    Leaders<T> leaders(how);
    for (int64_t row = 0; row < rows; ++row) leaders.add(x.row(row) + i, count, row);
    typename Leaders<T>::Key positions[kWidth];
    hn::StoreU(leaders.positions, leaders.kKeys, positions);
    std::copy_n(positions, count, y + i);
  });
}

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

template <class T>
void best_of_rows(Ranking how, Rows<const T> x, int64_t rows, int64_t columns, int64_t* y) {
  SMALTI_DISPATCH(best_of_rows<T>)(how, x, rows, columns, y);
}

template <class T>
void best_of_columns(Ranking how, Rows<const T> x, int64_t rows, int64_t columns, int64_t* y) {
  SMALTI_DISPATCH(best_of_columns<T>)(how, x, rows, columns, y);
}

template void best_of_rows(Ranking, Rows<const float>, int64_t, int64_t, int64_t*);
template void best_of_rows(Ranking, Rows<const double>, int64_t, int64_t, int64_t*);
template void best_of_rows(Ranking, Rows<const int64_t>, int64_t, int64_t, int64_t*);
template void best_of_columns(Ranking, Rows<const float>, int64_t, int64_t, int64_t*);
template void best_of_columns(Ranking, Rows<const double>, int64_t, int64_t, int64_t*);
template void best_of_columns(Ranking, Rows<const int64_t>, int64_t, int64_t, int64_t*);

}  // namespace smalti::kernels
#endif
