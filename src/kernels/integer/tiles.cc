#include "kernels/integer/tiles.h"

#include <cstring>
#include <vector>

#include "base/os/processor.h"
#include "kernels/panels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/tiles.cc"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

// Each of these adds to a lane the products of its bytes, or its words, in a0 and b0, and in a1 and
// b1. Highway lacks the instructions. In assembly, they need no code to be compiled for them.
using Raw = decltype(Ints::raw);
struct Operands {
  Raw a0, b0, a1, b1;
};

#if HWY_ARCH_X86
#if HWY_TARGET == HWY_AVX3
#define SMALTI_X86(name) _mm512_##name
#define SMALTI_VNNI(name, sum, a, b) asm(name " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#elif HWY_TARGET == HWY_AVX2
#define SMALTI_X86(name) _mm256_##name
#define SMALTI_VNNI(name, sum, a, b) asm("%{vex%} " name " %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b))
#else
#define SMALTI_X86(name) _mm_##name
#endif

HWY_INLINE Raw add_words(Raw sum, Raw a, Raw b) {
  sum = SMALTI_X86(add_epi32)(sum, SMALTI_X86(madd_epi16)(a, b));
  // Or else the compiler adds up products first, and runs out of registers.
  asm("" : "+v"(sum));
  return sum;
}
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
#ifdef SMALTI_VNNI
HWY_INLINE Raw vnni_bytes(Raw sum, Operands x) {
  SMALTI_VNNI("vpdpbusd", sum, x.a0, x.b0);
  SMALTI_VNNI("vpdpbusd", sum, x.a1, x.b1);
  return sum;
}
HWY_INLINE Raw vnni_words(Raw sum, Operands x) {
  SMALTI_VNNI("vpdpwssd", sum, x.a0, x.b0);
  SMALTI_VNNI("vpdpwssd", sum, x.a1, x.b1);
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

template <Raw (*kAdd)(Raw, Operands), int kRows, int kVectors>
void run_tile(const TileCall& given) {
  const TileCall call = given;
  Raw sums[kRows][kVectors] = {};
  const auto* b = static_cast<const int32_t*>(call.b);
  const char* ahead = call.ahead;
  for (const std::byte* a = call.a; a < call.a + call.row_bytes; a += kTileStep) {
    __builtin_prefetch(ahead, 0, 2);
    ahead += call.ahead_step;
    SMALTI_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const Raw a0 = repeated(a + i * call.row_bytes);
      const Raw a1 = repeated(a + i * call.row_bytes + 4);
      SMALTI_UNROLL
      for (int j = 0; j < kVectors; ++j) {
        sums[i][j] = kAdd(sums[i][j], {a0, hn::LoadU(kInts, b + j * kLanes).raw, a1,
                                       hn::LoadU(kInts, b + (kVectors + j) * kLanes).raw});
      }
    }
    b += 2 * kVectors * kLanes;
  }
  SMALTI_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i)
    hn::StoreU(Ints{sums[i / kVectors][i % kVectors]}, kInts, call.sums + i * kLanes);
}

template <Raw (*kAdd)(Raw, Operands), int kRows>
IntegerTile tile_of(std::string_view name, WeightRange weights, double speed) {
  return {name,
          weights,
          speed,
          weights == WeightRange::kNineBits ? 2 : 1,
          !HWY_ARCH_X86,
          kRows,
          {run_tile<kAdd, kRows, 1>, run_tile<kAdd, kRows, 2>, run_tile<kAdd, kRows, 3>,
           run_tile < kAdd, kRows, kRegisters == 32 ? 4 : 3 > }};
}

std::vector<IntegerTile> candidates() {
  using enum WeightRange;
  std::vector<IntegerTile> tiles;
#if HWY_ARCH_X86
  // The speeds follow from the count of instructions, and of the ports that take them.
  constexpr double kWordSpeed = kLanes == 16 ? 1 : 1.43;
#ifdef SMALTI_VNNI
  if (has_feature(kLanes == 16 ? Feature::kAvx512Vnni : Feature::kAvxVnni)) {
    constexpr int kRows = kRegisters == 32 ? 6 : 5;
    tiles = {tile_of<vnni_bytes, kRows>("vnni", kBytes, 4),
             tile_of<vnni_words, kRows>("vnni words", kNineBits, 2)};
  }
#endif
  tiles.push_back(tile_of<quads, 4>("quads", kQuads, kWordSpeed * 8 / 5));
  tiles.push_back(tile_of<pairs, 4>("pairs", kSevenBits, kWordSpeed * 4 / 3));
  tiles.push_back(tile_of<words, 4>("words", kNineBits, kWordSpeed));
#else
  if (has_feature(Feature::kNeonDot)) tiles = {tile_of<signed_dot, 5>("dot", kBytes, 4)};
#endif
  return tiles;
}

/// Whether each width gives the sums of a plain loop, for the largest operands that it may meet.
bool is_right(const IntegerTile& tile) {
  constexpr int64_t kRowBytes = 2 * kTileStep;
  const int largest = std::array{32, 64, 127, 255}[static_cast<size_t>(tile.weights)];
  const auto level = [](int64_t row, int64_t k) {
    return row == 0 ? 255 : (row * 37 + k * 101) % 256;
  };
  const auto weight = [&](int64_t column, int64_t k) {
    return column < 2 ? largest - 2 * largest * column : (column * 29 + k * 53) % largest - 16;
  };
  const int64_t in_lane = 4 / tile.bytes;
  for (int64_t width = kLanes; width <= (kRegisters == 32 ? 4 : 3) * kLanes; width += kLanes) {
    std::array<std::byte, kMostTileRows * kRowBytes> a{};
    std::vector<std::byte> b(width * kRowBytes);
    std::vector<int32_t> sums(tile.rows * width);
    std::vector<int32_t> expected = sums;
    for (int64_t at = 0; at < std::ssize(sums); ++at) {
      for (int64_t k = 0; k < kRowBytes / tile.bytes; ++k) {
        const int64_t left = level(at / width, k) - (tile.is_signed ? 128 : 0);
        const int64_t right = weight(at % width, k);
        std::memcpy(&a[at / width * kRowBytes + k * tile.bytes], &left, tile.bytes);
        std::memcpy(&b[(k / in_lane * width + at % width) * 4 + k % in_lane * tile.bytes], &right,
                    tile.bytes);
        expected[at] += static_cast<int32_t>(left * right);
      }
    }
    tile.run[width / kLanes - 1]({a.data(), kRowBytes, b.data(), sums.data(), nullptr, 0});
    if (sums != expected) return false;
  }
  return true;
}

std::span<const IntegerTile> integer_tiles() {
  // Some have never met their instruction on a machine of ours.
  static const std::vector<IntegerTile> tiles = [] {
    std::vector<IntegerTile> all = candidates();
    std::erase_if(all, [](const IntegerTile& tile) { return !is_right(tile); });
    return all;
  }();
  return tiles;
}

#undef SMALTI_X86
#undef SMALTI_VNNI

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

std::span<const IntegerTile> integer_tiles() { return SMALTI_DISPATCH(integer_tiles)(); }

const IntegerTile* fastest_tile(WeightRange weights) {
  for (const IntegerTile& tile : integer_tiles()) {
    if (tile.weights >= weights) return &tile;
  }
  return nullptr;
}

}  // namespace smalti::kernels
#endif
