#include "kernels/low_precision/levels.h"

#include <utility>

#include "base/os/processor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/low_precision/levels.cc"
#include <hwy/foreach_target.h>

#include "kernels/low_precision/stored-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

/// Calls visit(from, to, count) for each kWidth elements. Dense rows go as one.
template <int64_t kWidth, class From, class To, class Visit>
HWY_INLINE void for_each_stretch(Rows<const From> x, Rows<To> y, int64_t rows, int64_t columns,
                                 const Visit& visit) {
  if (x.stride == columns && y.stride == columns) columns *= std::exchange(rows, 1);
  for (int64_t row = 0; row < rows; ++row) {
    for_each_vector<kWidth>(columns, [&](int64_t i, int64_t count) HWY_ATTR {
      visit(x.row(row) + i, y.row(row) + i, count);
    });
  }
}

HWY_FLATTEN void narrow_rows(Rows<const float> floats, Grid grid, Rows<std::byte> levels,
                             int64_t rows, int64_t columns) {
  const ToLevels<4, false> to_levels(grid);
  for_each_stretch<kVectorBytes>(
      floats, levels, rows, columns, [&](const float* from, std::byte* to, int64_t count) HWY_ATTR {
        store_bytes(to_levels(reinterpret_cast<const std::byte*>(from), count), to, count);
      });
}

HWY_FLATTEN void widen_rows(Rows<const std::byte> levels, Grid grid, Rows<float> floats,
                            int64_t rows, int64_t columns) {
  for_each_stretch<kLanes>(levels, floats, rows, columns,
                           [&](const std::byte* from, float* to, int64_t count) HWY_ATTR {
                             store_first(load_levels(from, grid, count), to, count);
                           });
}

/// A shuffle picks one of 16 entries by the low bits, and each higher bit one of two results.
template <int kEntries>
HWY_INLINE Bytes look_up(const uint8_t* table, Bytes levels, Bytes low_bits) {
  if constexpr (kEntries == 16) {
    return hn::TableLookupBytes(hn::LoadDup128(kBytes, table), low_bits);
  } else {
    return hn::IfThenElse(hn::TestBit(levels, hn::Set(kBytes, kEntries / 2)),
                          look_up<kEntries / 2>(table + kEntries / 2, levels, low_bits),
                          look_up<kEntries / 2>(table, levels, low_bits));
  }
}

HWY_FLATTEN void look_up_rows(std::array<std::byte, 256> table, Rows<const std::byte> x,
                              Rows<std::byte> y, int64_t rows, int64_t columns) {
  const auto* entries = reinterpret_cast<const uint8_t*>(table.data());
  const auto map = [&](const auto& result_of) HWY_ATTR {
    for_each_stretch<kVectorBytes>(
        x, y, rows, columns, [&](const std::byte* from, std::byte* to, int64_t count) HWY_ATTR {
          store_bytes(result_of(load_bytes(from, count)), to, count);
        });
  };
#if HWY_TARGET == HWY_AVX3
  if (static const bool permutes = has_feature(Feature::kAvx512Vbmi); permutes) {
    const auto among_128 = [&](int first, Bytes levels) HWY_ATTR {
      asm volatile("vpermi2b %2, %1, %0"
                   : "+v"(levels.raw)
                   : "v"(hn::LoadU(kBytes, entries + first).raw),
                     "v"(hn::LoadU(kBytes, entries + first + 64).raw));
      return levels;
    };
    return map([&](Bytes levels) HWY_ATTR {
      return hn::IfThenElse(hn::TestBit(levels, hn::Set(kBytes, 128)), among_128(128, levels),
                            among_128(0, levels));
    });
  }
#endif
  map([&](Bytes levels)
          HWY_ATTR { return look_up<256>(entries, levels, levels & hn::Set(kBytes, 15)); });
}

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

void narrow(Rows<const float> floats, Grid grid, Rows<std::byte> levels, int64_t rows,
            int64_t columns) {
  SMALTI_DISPATCH(narrow_rows)(floats, grid, levels, rows, columns);
}

void widen(Rows<const std::byte> levels, Grid grid, Rows<float> floats, int64_t rows,
           int64_t columns) {
  SMALTI_DISPATCH(widen_rows)(levels, grid, floats, rows, columns);
}

LevelTable::LevelTable(Grid from, const Activation& activation, Grid to) {
  std::array<float, 256> numbers;
  for (int level = 0; level < 256; ++level)
    numbers[level] = (static_cast<float>(level) - from.zero) * from.step;
  const Rows<float> row = {numbers.data()};
  activate(activation, row, row, 1, 256);
  narrow(row, to, {results_.data()}, 1, 256);
}

void LevelTable::apply(Rows<const std::byte> x, Rows<std::byte> y, int64_t rows,
                       int64_t columns) const {
  SMALTI_DISPATCH(look_up_rows)(results_, x, y, rows, columns);
}

}  // namespace smalti::kernels
#endif
