#include "kernels/low_precision/tiles.h"

#include <cstring>
#include <vector>

#include "base/os/processor.h"
#include "kernels/low_precision/amx.h"
#include "kernels/low_precision/finishing.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/low_precision/tiles.cc"
#include <hwy/foreach_target.h>

#include "kernels/low_precision/stored-inl.h"
#include "kernels/low_precision/weaver-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

// Each of these adds to a lane the products of its bytes, or its words, in a and b. Those that take
// Operands do so for two pairs.
struct Operands {
  Raw a0, b0, a1, b1;
};

template <auto kAdd>
constexpr bool kTakesTwo = requires(Raw sum, Operands x) {
  kAdd(sum, x);
};
template <auto kAdd>
constexpr bool kIsCentred = false;

#if HWY_ARCH_X86

HWY_INLINE Raw words(Raw sum, Operands x) {
  return add_words(add_words(sum, x.a0, x.b0), x.a1, x.b1);
}
HWY_INLINE Raw pairs(Raw sum, Operands x) {
  const Raw ones = SMALTI_X86(set1_epi16)(1);
  return words(sum, {SMALTI_X86(maddubs_epi16)(x.a0, x.b0), ones,
                     SMALTI_X86(maddubs_epi16)(x.a1, x.b1), ones});
}
HWY_INLINE Raw quads(Raw sum, Operands x) {
  const Raw four = SMALTI_X86(add_epi16)(SMALTI_X86(maddubs_epi16)(x.a0, x.b0),
                                         SMALTI_X86(maddubs_epi16)(x.a1, x.b1));
  return add_words(sum, four, SMALTI_X86(set1_epi16)(1));
}
/// For signed levels and unsigned weights.
template <auto kAdd>
HWY_INLINE Raw swapped(Raw sum, Operands x) {
  return kAdd(sum, {x.b0, x.a0, x.b1, x.a1});
}
template <>
constexpr bool kIsCentred<swapped<pairs>> = true;
template <>
constexpr bool kIsCentred<swapped<quads>> = true;
#ifdef SMALTI_VNNI
HWY_INLINE Raw vnni_bytes(Raw sum, Raw a, Raw b) {
  SMALTI_VNNI("vpdpbusd", sum, a, b);
  return sum;
}
HWY_INLINE Raw vnni_words(Raw sum, Raw a, Raw b) {
  SMALTI_VNNI("vpdpwssd", sum, a, b);
  return sum;
}
#endif
#if HWY_TARGET == HWY_AVX3
HWY_INLINE Raw bfloat16_pairs(Raw sum, Raw a, Raw b) {
  SMALTI_VNNI("vdpbf16ps", sum, a, b);
  return sum;
}
#endif
#else
HWY_INLINE Raw signed_dot(Raw sum, Operands x) {
  asm(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.16b\n sdot %0.4s, %3.16b, %4.16b"
      : "+&w"(sum)
      : "w"(x.a0), "w"(x.b0), "w"(x.a1), "w"(x.b1));
  return sum;
}
#endif

HWY_INLINE Raw repeated(const std::byte* four) {
  int32_t lane = 0;
  std::memcpy(&lane, four, sizeof lane);
  return hn::Set(kInts, lane).raw;
}

/// Keeps the compiler from loading it again for each row.
HWY_INLINE Raw held(Raw x) {
#if HWY_TARGET == HWY_AVX3
  asm("" : "+v"(x));
#endif
  return x;
}

constexpr int64_t kTileStep = 8;

struct NoWeaver {
  void operator()(int /*vector*/) const {}
};

/// A weaver does one row meanwhile.
template <auto kAdd, int kRows, int kVectors, class Weaver>
HWY_INLINE void add_step(Raw (&sums)[kRows][kVectors], const std::byte* const* a, int64_t at,
                         const int32_t* b, Weaver&& weaver) {
  // One half after the other, as all of B's vectors would not fit beside the sums.
  Raw right[kVectors];
  SMALTI_UNROLL
  for (int pass = 0; pass < (kTakesTwo<kAdd> ? 1 : 2) * kRows; ++pass) {
    const int i = pass % kRows;
    const auto of_a = [&](int half) HWY_ATTR { return repeated(a[i] + at + 4 * half); };
    SMALTI_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      const auto of_b = [&](int half) HWY_ATTR {
        return hn::LoadU(kInts, b + (half * kVectors + j) * kLanes).raw;
      };
      if constexpr (kTakesTwo<kAdd>) {
        sums[i][j] = kAdd(sums[i][j], {of_a(0), of_b(0), of_a(1), of_b(1)});
      } else {
        if (i == 0) right[j] = held(of_b(pass / kRows));
        sums[i][j] = kAdd(sums[i][j], of_a(pass / kRows), right[j]);
      }
    }
    if (pass % 3 == 2) weaver(pass / 3);
  }
}

/// A tile of one vector would wait for its sums and its loads. So it takes all eight bytes of a
/// step at once, and each column has two neighbouring lanes of two vectors until they are joined.
template <auto kAdd, int kVectors>
constexpr bool kIsSplit = false;
#ifdef SMALTI_VNNI
template <>
constexpr bool kIsSplit<vnni_bytes, 1> = true;

template <int kRows>
HWY_INLINE void add_split_step(Raw (&sums)[kRows][2], const std::byte* const* a, int64_t at,
                               const int32_t* b) {
  const Ints first = hn::LoadU(kInts, b), second = hn::LoadU(kInts, b + kLanes);
  const Raw low = hn::InterleaveLower(kInts, first, second).raw;
  const Raw high = hn::InterleaveUpper(kInts, first, second).raw;
  SMALTI_UNROLL
  for (int i = 0; i < kRows; ++i) {
    int64_t eight = 0;
    std::memcpy(&eight, a[i] + at, sizeof eight);
    const Raw left = hn::Set(hn::ScalableTag<int64_t>(), eight).raw;
    sums[i][0] = vnni_bytes(sums[i][0], left, low);
    sums[i][1] = vnni_bytes(sums[i][1], left, high);
  }
}

HWY_INLINE Raw joined(const Raw (&split)[2]) {
  const auto low = hn::BitCast(kFloats, Ints{split[0]}).raw;
  const auto high = hn::BitCast(kFloats, Ints{split[1]}).raw;
  return (hn::BitCast(kInts, Vec{SMALTI_X86(shuffle_ps)(low, high, 0x88)}) +
          hn::BitCast(kInts, Vec{SMALTI_X86(shuffle_ps)(low, high, 0xDD)}))
      .raw;
}
#endif

template <auto kAdd, int kRows, int kVectors>
HWY_NOINLINE void run_tile(TileCall& call, int64_t first);

template <auto kAdd, int kRows, int kVectors, class Weaver>
HWY_INLINE void run_rows(TileCall& given, int64_t first, Weaver&& weaver) {
  TileCall call = given;
  call.sums += first * (kVectors * kLanes + call.sums_gap);
  const int64_t end =
      call.offset + (call.parts == 1 ? call.row_bytes : call.row_bytes / call.parts);
  for (int64_t row = first; row < call.rows; row += kRows) {
    // Of the 49 pixels of a network's last stage, a tenth would otherwise be wasted.
    constexpr bool kIsLarge = kRows == 6 && kVectors == 4;
    // Its callers count in fives, so it must not read rows beyond theirs.
    constexpr bool kIsShortened = kRegisters == 16 && kVectors == 3 && !kTakesTwo<kAdd>;
    if (const int64_t left = call.rows - row;
        kRows > 1 && (left <= (kIsLarge ? 4 : 1) || (kIsShortened && left < kRows))) {
      given.ahead = call.ahead;
      if constexpr (kIsLarge) {
        if (left > 1) return (left == 4 ? run_tile<kAdd, 4, 4> : run_tile<kAdd, 3, 4>)(given, row);
      }
      return run_tile<kAdd, 1, kVectors>(given, row);
    }
    Raw sums[kRows][kIsSplit<kAdd, kVectors> ? 2 : kVectors] = {};
    if constexpr (kIsCentred<kAdd>) {
      SMALTI_UNROLL
      for (int i = 0; i < kRows * kVectors; ++i)
        sums[i / kVectors][i % kVectors] = hn::Set(kInts, call.starts[row + i / kVectors]).raw;
    }
    const auto* b = reinterpret_cast<const int32_t*>(call.b);
    int64_t part = 0;
    do {
      const std::byte* a[kRows];
      SMALTI_UNROLL
      for (int i = 0; i < kRows; ++i) {
        a[i] = call.gathered == nullptr
                   ? call.a + (row + i) * call.stride
                   : static_cast<const std::byte*>(call.gathered[part * call.stride + row + i]);
      }
      int64_t at = call.offset;
      const auto step = [&]([[maybe_unused]] auto&& meanwhile) HWY_ATTR {
        __builtin_prefetch(call.ahead, 0, 2);
        call.ahead += call.ahead_step;
        if constexpr (kIsSplit<kAdd, kVectors>) {
          add_split_step(sums, a, at, b);
        } else {
          add_step<kAdd>(sums, a, at, b, meanwhile);
        }
        b += 2 * kVectors * kLanes;
      };
      if constexpr (std::is_same_v<Weaver, NoWeaver>) {
        do step(weaver);
        while ((at += kTileStep) < end);
      } else {
        const int64_t woven =
            std::min(end, at + kTileStep * std::min<int64_t>(weaver.rows(), kRows));
        for (; at < woven; at += kTileStep) step(weaver);
        for (; at < end; at += kTileStep) step(NoWeaver());
      }
    } while (++part < call.parts);
    SMALTI_UNROLL
    for (int i = 0; i < kRows; ++i, call.sums += kVectors * kLanes + call.sums_gap) {
      if constexpr (kIsSplit<kAdd, kVectors>) sums[i][0] = joined(sums[i]);
      SMALTI_UNROLL
      for (int j = 0; j < kVectors; ++j)
        store(hn::BitCast(kFloats, Ints{sums[i][j]}), call.sums + j * kLanes);
    }
  }
  given.ahead = call.ahead;
}

template <auto kAdd, int kRows, int kVectors>
HWY_FLATTEN void run_tile(TileCall& call, int64_t first) {
  run_rows<kAdd, kRows, kVectors>(call, first, NoWeaver());
}

template <auto kAdd, int kRows, int kVectors>
void start_tile(TileCall& call) {
  run_tile<kAdd, kRows, kVectors>(call, 0);
}

#if HWY_TARGET == HWY_AVX3
template <class Weaver>
HWY_NOINLINE HWY_FLATTEN void run_woven(TileCall& call, const Finish& how, Sums& earlier) {
  const WeaverTerms terms(how, earlier);
  asm("" : : "r"(&terms));  // Keeps them in memory.
  run_rows<vnni_bytes, 6, 4>(call, 0, Weaver(how, earlier, terms));
}

template <>
void start_tile<vnni_bytes, 6, 4>(TileCall& call) {
  Sums* earlier = call.earlier == nullptr ? nullptr : call.earlier->weavable();
  if (earlier == nullptr) return run_tile<vnni_bytes, 6, 4>(call, 0);
  const Finish& how = call.earlier->how();
  const bool is_between_relus = how.input.zero == 0 && how.result.zero == 0 && how.low <= 0;
  constexpr std::array kWoven = {run_woven<Weaver<false, false>>, run_woven<Weaver<false, true>>,
                                 run_woven<Weaver<true, false>>, run_woven<Weaver<true, true>>};
  kWoven[2 * (how.residual.data != nullptr) + is_between_relus](call, how, *earlier);
}
#endif

/// Sixteen registers hold only four rows of three vectors.
template <auto kAdd, int kRows, int kVectors>
constexpr auto kWideRun =
    start_tile<kAdd, (kRegisters == 32 ? kRows : 4), (kRegisters == 32 ? kVectors : 3)>;
template <auto kAdd, int kRows>
constexpr decltype(Tile::run) kRuns = {start_tile<kAdd, kRows, 1>, start_tile<kAdd, kRows, 2>,
                                       kWideRun<kAdd, kRows, 3>, kWideRun<kAdd, kRows, 4>};

template <auto kAdd, int kRows>
Tile tile_of(std::string_view name, WeightKind weights, double speed, Levels levels = {},
             decltype(Tile::run) in_quads = {}) {
  return {name,   weights, speed, kRows, 24 / kRows * kRows, kTileStep, kRuns<kAdd, kRows>,
          levels, in_quads};
}

std::vector<Tile> find_tiles() {
  using enum WeightKind;
  std::vector<Tile> tiles;
#if HWY_TARGET == HWY_AVX3
  // Rounding to bfloat16 takes AVX-512's instructions, even for AMX.
  const bool has_bfloat16 = has_feature(Feature::kAvx512Bfloat16);
  if (has_feature(Feature::kAmx)) {
    tiles.push_back(amx_tile(kBytes));
    if (has_bfloat16) tiles.push_back(amx_tile(kBfloat16));
  }
  if (has_bfloat16)
    tiles.push_back(tile_of<bfloat16_pairs, 6>("bfloat16", kBfloat16,
                                               processor_name().starts_with("AMD") ? 2 : 1));
#endif
#if HWY_ARCH_X86
  // The speeds follow from the count of instructions, and of the ports that take them.
  constexpr double kWordSpeed = kLanes == 16 ? 1 : 1.43;
#ifdef SMALTI_VNNI
  if (has_feature(kLanes == 16 ? Feature::kAvx512Vnni : Feature::kAvxVnni)) {
    constexpr int kRows = kRegisters == 32 ? 6 : 5;
    tiles.push_back(tile_of<vnni_bytes, kRows>("vnni", kBytes, 4));
    tiles.push_back(tile_of<vnni_words, kRows>("vnni words", kNineBits, 2));
  }
#endif
  tiles.push_back(tile_of<quads, 4>("quads", kQuads, kWordSpeed * 8 / 5));
  tiles.push_back(tile_of<pairs, 4>("pairs", kSevenBits, kWordSpeed * 4 / 3));
  tiles.push_back(
      tile_of<pairs, 4>("spilled", kBytes, kWordSpeed * 1.45, Levels::kSpilled, kRuns<quads, 4>));
  tiles.push_back(tile_of<swapped<pairs>, 4>("centred", kBytes, kWordSpeed * 1.25, Levels::kCentred,
                                             kRuns<swapped<quads>, 4>));
  tiles.push_back(tile_of<words, 4>("words", kNineBits, kWordSpeed));
#else
  if (has_feature(Feature::kNeonDot))
    tiles = {tile_of<signed_dot, 5>("dot", kBytes, 4, Levels::kLess128)};
#endif
  return tiles;
}

std::span<const Tile> all_tiles() {
  static const std::vector<Tile> tiles = find_tiles();
  return tiles;
}

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

std::span<const Tile> all_tiles() { return SMALTI_DISPATCH(all_tiles)(); }

const Tile* fastest_tile(WeightKind weights, Grid input) {
  // Levels that are not centred may lie twice as far from 0 before they spill.
  const bool is_near_0 = input && input.zero < 32;
  for (const Tile& tile : all_tiles()) {
    if (tile.levels == Levels::kSpilled && !is_near_0) continue;
    if (tile.weights == WeightKind::kBfloat16 ? tile.weights == weights : tile.weights >= weights)
      return &tile;
  }
  return nullptr;
}

}  // namespace smalti::kernels
#endif
