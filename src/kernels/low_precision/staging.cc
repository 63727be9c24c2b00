#include "kernels/low_precision/staging.h"

#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/low_precision/staging.cc"
#include <hwy/foreach_target.h>

#include "kernels/low_precision/stored-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

/// Rows of A, as runs of elements of kSize bytes.
template <int64_t kSize>
struct Runs {
  explicit Runs(const SomeRows& some)
      : a(some.a),
        all(some.all),
        first(some.rows.begin),
        rows(some.rows.size()),
        length(some.depth / a.runs) {}

  HWY_INLINE const std::byte* at(int64_t row, int64_t run) const {
    const void* start =
        a.gathered != nullptr ? a.gathered[run * all + first + row] : a.plain.row(first + row);
    return static_cast<const std::byte*>(start) + a.offset * kSize;
  }

  /// Fills a row with what convert(from, count) makes of each kAtOnce elements: a vector of bytes.
  template <int64_t kAtOnce, class Convert>
  HWY_INLINE void convert_row(int64_t row, std::byte* to, const Convert& convert) const {
    constexpr int64_t kEach = kVectorBytes / kAtOnce;
    for (int64_t run = 0; run < a.runs; ++run, to += length * kEach) {
      const std::byte* from = at(row, run);
      int64_t i = 0;
      for (; i + kAtOnce <= length; i += kAtOnce)
        store_bytes(convert(from + i * kSize, kAtOnce), to + i * kEach, kVectorBytes);
      if (i < length)
        store_bytes(convert(from + i * kSize, length - i), to + i * kEach, kVectorBytes);
    }
  }

  /// The same for all rows. Short runs go down their columns, in a loop with nothing to decide.
  template <int64_t kAtOnce, class Convert>
  HWY_INLINE void convert(Rows<std::byte> to, const Convert& convert) const {
    if (length > 2 * kAtOnce) {
      for (int64_t row = 0; row < rows; ++row) convert_row<kAtOnce>(row, to.row(row), convert);
      return;
    }
    for (int64_t run = 0; run < a.runs; ++run) {
      for (int64_t i = 0; i < length; i += kAtOnce) {
        const auto down = [&](int64_t count) HWY_ATTR {
          std::byte* into = to.data + (run * length + i) * (kVectorBytes / kAtOnce);
          for (int64_t row = 0; row < rows; ++row, into += to.stride)
            store_bytes(convert(at(row, run) + i * kSize, count), into, kVectorBytes);
        };
        i + kAtOnce <= length ? down(kAtOnce) : down(length - i);
      }
    }
  }

  LeftMatrix a;
  int64_t all;
  int64_t first;
  int64_t rows;
  int64_t length;
};

template <int64_t kSize>
HWY_INLINE Extent extent_of_row(const Runs<kSize>& runs, int64_t row) {
  // Floats are compared by their bits, as a NaN then beats all others of its sign.
  constexpr hn::RebindToUnsigned<decltype(kFloats)> kBits;
  Ints most = hn::Zero(kInts);
  auto least = hn::Set(kBits, 1U << 31);
  const auto add = [&](Vec x) HWY_ATTR {
    most = hn::Max(most, hn::BitCast(kInts, x));
    least = hn::Max(least, hn::BitCast(kBits, x));
  };
  // The same holds for bfloat16, of which a vector takes twice as many.
  constexpr hn::RebindToUnsigned<decltype(kWords)> kHalves;
  Words most_halves = hn::Zero(kWords);
  auto least_halves = hn::Zero(kHalves);
  const auto add_bytes = [&](Bytes bytes) HWY_ATTR {
    if (kSize == 4) return add(hn::BitCast(kFloats, bytes));
    most_halves = hn::Max(most_halves, hn::BitCast(kWords, bytes));
    least_halves = hn::Max(least_halves, hn::BitCast(kHalves, bytes));
  };
  for (int64_t run = 0; run < runs.a.runs; ++run) {
    const std::byte* from = runs.at(row, run);
    int64_t left = runs.length * kSize;
    for (; left >= kVectorBytes; left -= kVectorBytes, from += kVectorBytes)
      add_bytes(load_bytes(from, kVectorBytes));
    if (left > 0) add_bytes(load_bytes(from, left));
  }
  if (kSize == 2) {
    for (const Ints pairs : {hn::BitCast(kInts, most_halves), hn::BitCast(kInts, least_halves)}) {
      add(hn::BitCast(kFloats, hn::ShiftLeft<16>(pairs)));
      add(hn::BitCast(kFloats, pairs & hn::Set(kInts, ~0xFFFF)));
    }
  }
  return {std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(kBits, least))),
          std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(kInts, most)))};
}

/// Levels as a tile reads them. For one of words, they are the first half.
template <bool kInWords>
HWY_INLINE Bytes for_tile(Bytes levels) {
  if (kInWords)
    return hn::BitCast(kBytes, hn::PromoteTo(hn::ScalableTag<uint16_t>(), hn::LowerHalf(levels)));
  return HWY_ARCH_X86 ? levels : hn::Xor(levels, hn::Set(kBytes, 128));
}

template <int64_t kSize, bool kInWords>
HWY_FLATTEN void round_rows(const SomeRows& some, Grid grid, Rows<std::byte> staged, Grid* grids) {
  using Convert = ToLevels<kSize, kInWords>;
  const Runs<kSize> runs(some);
  const auto rounding_to = [](Grid to) HWY_ATTR {
    return [convert = Convert(to)](const std::byte* from, int64_t count)
               HWY_ATTR { return for_tile<kInWords>(convert(from, count)); };
  };
  if (grid) return runs.template convert<Convert::kAtOnce>(staged, rounding_to(grid));
  // A few rows at a time, so that each one's divisions pass while the next is read.
  constexpr int64_t kTogether = 4;
  for (int64_t first = 0; first < runs.rows; first += kTogether) {
    const int64_t end = std::min(first + kTogether, runs.rows);
    for (int64_t row = first; row < end; ++row)
      grids[row] = grid_spanning(extent_of_row(runs, row));
    for (int64_t row = first; row < end; ++row)
      runs.template convert_row<Convert::kAtOnce>(row, staged.row(row), rounding_to(grids[row]));
  }
}

/// Runs of up to twice kHalf bytes, as a photo's are, in two moves that may overlap. Whole vectors
/// would cross cache lines, and only AVX-512 loads part of one quickly.
template <int64_t kHalf>
void copy_short_runs(const SomeRows& some, Rows<std::byte> staged) {
  const Runs<1> runs(some);
  if constexpr (kHalf > 1) {
    if (runs.length < kHalf) return copy_short_runs<kHalf / 2>(some, staged);
  }
  for (int64_t run = 0, rest = runs.length - kHalf; run < runs.a.runs; ++run) {
    std::byte* into = staged.data + run * runs.length;
#pragma GCC unroll 4
    for (int64_t row = 0; row < runs.rows; ++row, into += staged.stride) {
      const std::byte* from = runs.at(row, run);
      std::memcpy(into, from, kHalf);
      std::memcpy(into + rest, from + rest, kHalf);
    }
  }
}

template <bool kInWords>
HWY_FLATTEN void copy_levels(const SomeRows& some, Rows<std::byte> staged) {
  Runs<1>(some).convert<kVectorBytes / (kInWords ? 2 : 1)>(
      staged, [](const std::byte* from, int64_t count)
                  HWY_ATTR { return for_tile<kInWords>(load_bytes(from, count)); });
}

template <int64_t kSize>
HWY_INLINE Bytes to_bfloat16(const std::byte* from, int64_t count) {
  if (kSize == 2) return load_bytes(from, 2 * count);
  return narrow_to_bfloat16(load_vector<kSize>(from, 0, count), load_vector<kSize>(from, 1, count));
}

template <int64_t kSize>
HWY_FLATTEN void stage_bfloat16(const SomeRows& some, Rows<std::byte> staged) {
  Runs<kSize>(some).template convert<2 * kLanes>(
      staged, [](const std::byte* from, int64_t count)
                  HWY_ATTR { return to_bfloat16<kSize>(from, count); });
  // What pads a row meets weights of zero, which would not cancel a NaN.
  const int64_t bytes = 2 * some.depth;
  for (int64_t row = 0; bytes % kVectorBytes != 0 && row < some.rows.size(); ++row)
    store_bytes(hn::Zero(kBytes), staged.row(row) + bytes, kVectorBytes - bytes % kVectorBytes);
}

void stage_rows(const SomeRows& some, Grid grid, const Tile& tile, Rows<std::byte> staged,
                Grid* grids) {
  const int64_t size = some.a.plain.size;
  if constexpr (HWY_TARGET == HWY_AVX3) {
    if (tile.weights == WeightKind::kBfloat16)
      return (size == 2 ? stage_bfloat16<2> : stage_bfloat16<4>)(some, staged);
    if (size == 2) return round_rows<2, false>(some, grid, staged, grids);
  }
  const bool in_words = tile.bytes() == 2;
  if (HWY_ARCH_X86 && size == 1 && !in_words && some.depth <= 32 * some.a.runs)
    return copy_short_runs<16>(some, staged);
  if (size == 1) return (in_words ? copy_levels<true> : copy_levels<false>)(some, staged);
  (in_words ? round_rows<4, true> : round_rows<4, false>)(some, grid, staged, grids);
}

Extent extent_of(StoredRows<const float> row, int64_t count) {
  const LeftMatrix a = {row};
  const SomeRows one = {a, 1, {0, 1}, count};
  return row.size == 2 ? extent_of_row(Runs<2>(one), 0) : extent_of_row(Runs<4>(one), 0);
}

template <int64_t kSize>
void narrow_from(const std::byte* from, int64_t count, Grid grid, std::byte* to) {
  const ToLevels<kSize, false> to_levels(grid ? grid : Grid{1, 0});
  const int64_t size = grid ? 1 : 2;
  for (int64_t i = 0; i < count; i += kVectorBytes / size) {
    const std::byte* some = from + i * kSize;
    store_bytes(grid ? to_levels(some, count - i) : to_bfloat16<kSize>(some, count - i),
                to + i * size, (count - i) * size);
  }
}

void narrow(StoredRows<const float> row, int64_t count, Grid grid, std::byte* to) {
  (row.size == 2 ? narrow_from<2> : narrow_from<4>)(row.data, count, grid, to);
}

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

void stage_rows(const SomeRows& some, Grid grid, const Tile& tile, Rows<std::byte> staged,
                Grid* grids) {
  SMALTI_DISPATCH(stage_rows)(some, grid, tile, staged, grids);
}

Extent extent_of(StoredRows<const float> row, int64_t count) {
  return SMALTI_DISPATCH(extent_of)(row, count);
}

void narrow(StoredRows<const float> row, int64_t count, Grid grid, std::byte* to) {
  SMALTI_DISPATCH(narrow)(row, count, grid, to);
}

}  // namespace smalti::kernels
#endif
