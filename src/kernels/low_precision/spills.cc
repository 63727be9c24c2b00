#include "kernels/low_precision/spills.h"

#include <array>
#include <bit>

#include "kernels/panels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/low_precision/spills.cc"
#include <hwy/foreach_target.h>

#include "kernels/low_precision/stored-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

using Functions = Spills::Functions;
using Method = CallSpills::Method;

#if HWY_ARCH_X86
constexpr hn::RebindToUnsigned<decltype(kWords)> kPairSums;

HWY_INLINE Ints pairs_of(Bytes x) {
  return {SMALTI_X86(maddubs_epi16)(x.raw, hn::Set(kBytes, 1).raw)};
}

/// The even or the odd ones.
template <bool kIsSigned>
HWY_INLINE Words widened(Bytes bytes, bool odd) {
  const Words both = hn::BitCast(kWords, bytes);
  if (kIsSigned) return hn::ShiftRight<8>(odd ? both : hn::ShiftLeft<8>(both));
  return odd ? hn::BitCast(kWords, hn::ShiftRight<8>(hn::BitCast(kPairSums, both)))
             : both & hn::Set(kWords, 0xFF);
}

/// Those of the chosen lanes, and then any.
HWY_INLINE Ints indices_of(hn::Mask<decltype(kInts)> lanes) {
  if (HWY_TARGET == HWY_AVX3) return hn::Compress(hn::Iota(kInts, 0), lanes);
  // Highway would copy its own table at each call.
  static constexpr auto kIndices = [] {
    std::array<std::array<uint8_t, 8>, 256> all{};
    for (unsigned bits = 0; bits < all.size(); ++bits) {
      for (unsigned left = bits, i = 0; left != 0; left &= left - 1)
        all[bits][i++] = std::countr_zero(left);
    }
    return all;
  }();
  uint8_t bits[8];
  hn::StoreMaskBits(kInts, lanes, bits);
  return hn::PromoteTo(kInts,
                       hn::LoadU(hn::Rebind<uint8_t, decltype(kInts)>(), kIndices[bits[0]].data()));
}

/// How far a vector's levels lie above and below their zero.
template <bool kCentred>
struct Distances {
  /// What those on one side may add up to. Centred levels meet weights of up to 255.
  static constexpr int kLimit = kCentred ? 127 : 256;

  HWY_INLINE Distances(const std::byte* from, int64_t count, Bytes zero) {
    Bytes levels = load_bytes(from, kVectorBytes);
    if (count < kVectorBytes) levels = hn::IfThenElse(hn::FirstN(kBytes, count), levels, zero);
    above = kCentred ? hn::SaturatedSub(levels, zero) : levels;
    below = kCentred ? hn::SaturatedSub(zero, levels) : hn::Zero(kBytes);
  }

  /// Each lane's, with those below negative.
  HWY_INLINE Ints total() const {
    const Words both = hn::BitCast(kWords, pairs_of(above)) - hn::BitCast(kWords, pairs_of(below));
    return {SMALTI_X86(madd_epi16)(both.raw, hn::Set(kWords, 1).raw)};
  }

  /// The lanes that must spill. For quads, two neighbours are added up, and the larger ones spill.
  HWY_INLINE auto too_far(bool in_quads) const {
    const auto beyond = [&](Bytes side) HWY_ATTR {
      const Ints pairs = pairs_of(side);
      const auto over = [](Ints sums, int limit) HWY_ATTR {
        return hn::SaturatedSub(hn::BitCast(kPairSums, sums), hn::Set(kPairSums, limit));
      };
      return hn::BitCast(kInts, in_quads ? hn::Min(over(pairs + hn::Shuffle2301(pairs), kLimit),
                                                   over(pairs, kLimit / 2))
                                         : over(pairs, kLimit));
    };
    return (kCentred ? beyond(above) | beyond(below) : beyond(above)) != hn::Zero(kInts);
  }

  /// Takes as much from some lanes as is safe in a pair.
  HWY_INLINE Ints take(hn::Mask<decltype(kInts)> lanes) {
    const Bytes most =
        hn::BitCast(kBytes, hn::VecFromMask(kInts, lanes)) & hn::Set(kBytes, (kLimit + 1) / 2);
    const Bytes before = above - below;
    above = hn::SaturatedSub(above, most);
    below = hn::SaturatedSub(below, most);
    return hn::BitCast(kInts, before - (above - below));
  }

  Bytes above;
  Bytes below;
};

template <bool kCentred>
HWY_INLINE void widen_rows(Rows<std::byte> staged, int64_t rows, int64_t depth, const auto& zero_of,
                           CallSpills& spills) {
  const int64_t steps = round_up(depth, 8) / 4;
  int32_t* const planes[] = {spills.levels, spills.places};
  for (int64_t row = 0; row < rows; ++row) {
    Ints total = hn::Zero(kInts);
    for (int64_t at = 0; at < depth; at += kVectorBytes) {
      const Distances<kCentred> some(staged.row(row) + at, depth - at, zero_of(row));
      if (kCentred) total += some.total();
      SMALTI_UNROLL
      for (int odd = 0; odd < 2; ++odd) {
        const Words words = widened<false>(some.above, odd) - widened<false>(some.below, odd);
        hn::StoreU(hn::BitCast(kInts, words), kInts, planes[odd] + row * steps + at / 4);
      }
    }
    if (kCentred) spills.starts[row] = -128 * hn::GetLane(hn::SumOfLanes(kInts, total));
  }
  spills.count = rows * steps;
}

template <bool kCentred>
HWY_FLATTEN void take_from(Rows<std::byte> staged, int64_t rows, int64_t depth, Grid grid,
                           const Grid* grids, CallSpills& spills) {
  uint32_t zeros[kMostTileRows];
  for (int64_t row = 0; kCentred && row < rows; ++row)
    zeros[row] = 0x01010101U * static_cast<uint8_t>((grid ? grid : grids[row]).zero);
  const auto zero_of = [&](int64_t row) HWY_ATTR {
    return hn::BitCast(kBytes, hn::Set(kInts, kCentred ? zeros[row] : 0));
  };
  // Quads are the fastest but spill the most, so a sample decides. No bit depends on that.
  constexpr int64_t kRowsApart = 5;
  constexpr int64_t kLevelsForASpill = 32;
  const auto spills_little = [&](bool in_quads) HWY_ATTR {
    int64_t spare = 0;
    for (int64_t row = 0; row < rows; row += kRowsApart) {
      spare += depth;
      for (int64_t at = 0; at < depth; at += kVectorBytes) {
        const Distances<kCentred> some(staged.row(row) + at, depth - at, zero_of(row));
        spare -= kLevelsForASpill * hn::CountTrue(kInts, some.too_far(in_quads));
      }
    }
    return spare > 0;
  };
  const bool in_quads = spills_little(true);
  spills.method = in_quads               ? Method::kQuads
                  : spills_little(false) ? Method::kPairs
                                         : Method::kWords;
  if (spills.method == Method::kWords)
    return widen_rows<kCentred>(staged, rows, depth, zero_of, spills);

  int32_t* const levels = spills.levels;
  int32_t* const places = spills.places;
  int64_t count = 0;
  Ints totals[kMostTileRows];
  // Down the rows, so that one spill's sums need not wait for those of the last.
  for (int64_t at = 0; at < depth; at += kVectorBytes) {
    for (int64_t row = 0; row < rows; ++row) {
      Distances<kCentred> some(staged.row(row) + at, depth - at, zero_of(row));
      if (kCentred) totals[row] = at == 0 ? some.total() : totals[row] + some.total();
      auto lanes = some.too_far(in_quads);
      // Where spills are common, the first test would often be mispredicted.
      for (bool is_first = !in_quads; is_first || !hn::AllFalse(kInts, lanes); is_first = false) {
        const Ints which = indices_of(lanes);
        hn::StoreU(which + hn::Set(kInts, row << 16 | at / 4), kInts, places + count);
        hn::StoreU(hn::TableLookupLanes(some.take(lanes), hn::IndicesFromVec(kInts, which)), kInts,
                   levels + count);
        count += hn::CountTrue(kInts, lanes);
        lanes = some.too_far(in_quads);
      }
      store_bytes(some.above - some.below, staged.row(row) + at, kVectorBytes);
    }
  }
  for (int64_t row = 0; kCentred && row < rows; ++row)
    spills.starts[row] = -128 * hn::GetLane(hn::SumOfLanes(kInts, totals[row]));
  spills.count = count;
}

template <bool kCentred, int kVectors>
void add_spills(TileCall& call, const CallSpills& given) {
  constexpr int64_t kWidth = kVectors * kLanes;
  auto* const sums = reinterpret_cast<int32_t*>(call.sums);
  const auto* const weights = reinterpret_cast<const int32_t*>(call.b);
  const int32_t* const levels = given.levels;
  const int32_t* const places = given.places;
  for (int64_t i = 0, count = given.count; i < count; ++i) {
    const auto a = hn::Set(kInts, levels[i]).raw;
    const int32_t* row_of_b = weights + (places[i] & 0xFFFF) * kWidth;
    int32_t* to = sums + (places[i] >> 16) * kWidth;
    SMALTI_UNROLL
    for (int j = 0; j < kWidth; j += kLanes) {
      const auto b = hn::LoadU(kInts, row_of_b + j).raw;
      const auto pairs = SMALTI_X86(maddubs_epi16)(kCentred ? b : a, kCentred ? a : b);
      const Ints products = {SMALTI_X86(madd_epi16)(pairs, hn::Set(kWords, 1).raw)};
      hn::Store(hn::Load(kInts, to + j) + products, kInts, to + j);
    }
  }
}

template <bool kCentred, int kRows, int kVectors>
HWY_INLINE void multiply_rows(TileCall& call, const CallSpills& given, int64_t first) {
  const int64_t steps = call.row_bytes / 4, ahead_step = call.ahead_step / 2;
  const std::byte* ahead = call.ahead;
  Ints sums[kRows][kVectors];
  SMALTI_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i)
    sums[i / kVectors][i % kVectors] =
        hn::Set(kInts, kCentred ? given.starts[first + i / kVectors] : 0);
  const std::byte* b = call.b;
  for (int64_t k = first * steps, end = k + steps; k < end; ++k, b += kVectors * kVectorBytes) {
    __builtin_prefetch(ahead, 0, 2);
    ahead += ahead_step;
    SMALTI_UNROLL
    for (int odd = 0; odd < 2; ++odd) {
      Words right[kVectors];
      SMALTI_UNROLL
      for (int j = 0; j < kVectors; ++j)
        right[j] = widened<!kCentred>(load_bytes(b + j * kVectorBytes, kVectorBytes), odd);
      SMALTI_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const Ints left = hn::Set(kInts, (odd ? given.places : given.levels)[k + i * steps]);
        SMALTI_UNROLL
        for (int j = 0; j < kVectors; ++j)
          sums[i][j].raw = add_words(sums[i][j].raw, left.raw, right[j].raw);
      }
    }
  }
  auto* to = reinterpret_cast<int32_t*>(call.sums) + first * kVectors * kLanes;
  SMALTI_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i, to += kLanes)
    hn::Store(sums[i / kVectors][i % kVectors], kInts, to);
  call.ahead = ahead;
}

template <bool kCentred, int kVectors>
HWY_FLATTEN void multiply_words(TileCall& call, const CallSpills& given) {
  int64_t first = 0;
  for (; first + 1 < call.rows; first += 4)
    multiply_rows<kCentred, 4, kVectors>(call, given, first);
  if (first < call.rows) multiply_rows<kCentred, 1, kVectors>(call, given, first);
}

template <bool kCentred>
constexpr Functions kFunctions = {take_from<kCentred>,
                                  {add_spills<kCentred, 1>, add_spills<kCentred, 2>,
                                   add_spills<kCentred, 3>, add_spills<kCentred, 4>},
                                  {multiply_words<kCentred, 1>, multiply_words<kCentred, 2>,
                                   multiply_words<kCentred, 3>, multiply_words<kCentred, 4>}};

const Functions* spilling_functions(const Tile& tile) {
  return tile.levels == Levels::kCentred ? &kFunctions<true> : &kFunctions<false>;
}
#else
const Functions* spilling_functions(const Tile& /*tile*/) { return nullptr; }
#endif

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

Spills::Spills(const Tile& tile, int64_t rows, int64_t depth)
    : tile_(tile), functions_(SMALTI_DISPATCH(spilling_functions)(tile)), depth_(depth) {
  if (!tile.spills()) return;
  calls_ = ceil_div(rows, tile.most_rows);
  // Four levels spill at most four times, and the lists are written a vector at a time.
  most_ = round_up(rows, tile.rows) * round_up(depth, 4) + lanes();
}

void Spills::take(Rows<std::byte> staged, int64_t rows, Grid grid, const Grid* grids,
                  void* scratch) const {
  auto* call = static_cast<CallSpills*>(scratch);
  auto* next = reinterpret_cast<int32_t*>(call + calls_);
  for (int64_t row = 0; row < rows; row += tile_.most_rows, ++call) {
    call->levels = next;
    call->places = next + most_;
    functions_->take(staged.from(row, 0), std::min(tile_.most_rows, rows - row), depth_, grid,
                     grids + row, *call);
    next += call->count;
  }
}

void Spills::run(TileCall& call, int64_t first, int64_t vectors, const void* scratch) const {
  const CallSpills& spills = static_cast<const CallSpills*>(scratch)[first / tile_.most_rows];
  if (spills.method == CallSpills::Method::kWords)
    return functions_->multiply_words[vectors - 1](call, spills);
  call.starts = spills.starts;
  (spills.method == CallSpills::Method::kQuads ? tile_.run_in_quads : tile_.run)[vectors - 1](call);
  functions_->add[vectors - 1](call, spills);
}

}  // namespace smalti::kernels
#endif
