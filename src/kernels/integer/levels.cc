#include "kernels/integer/levels.h"

#include <bit>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/levels.cc"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

/// Floats are compared by their bits, as a NaN then beats all others of its sign.
class Extremes {
 public:
  HWY_INLINE Extremes() : high_(hn::Zero(kInts)), low_(hn::Set(kBits, 1U << 31)) {}

  HWY_INLINE void add(const float* run, int64_t count) {
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) add(load(run + i));
    if (i < count) add(load_first(run + i, count - i));
  }

  HWY_INLINE Grid grid() const {
    const auto high = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(kInts, high_)));
    const auto low = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(kBits, low_)));
    // Its inverse must be finite.
    const float step = std::max(high * (1.0F / 255) - low * (1.0F / 255), 1e-37F);
    if (!std::isfinite(step)) return {NAN, 0};
    return {step, static_cast<float>(static_cast<int>(0.5F - low / step))};
  }

 private:
  static constexpr hn::RebindToUnsigned<decltype(kFloats)> kBits{};

  HWY_INLINE void add(Vec x) {
    high_ = hn::Max(high_, hn::BitCast(kInts, x));
    low_ = hn::Max(low_, hn::BitCast(kBits, x));
  }

  Ints high_;
  hn::Vec<decltype(kBits)> low_;
};

template <class Level>
HWY_INLINE void round_run(const float* run, int64_t count, Vec inverse, Vec zero, bool is_signed,
                          Level* levels) {
  const auto scaled = [&](Vec x)
                          HWY_ATTR { return hn::Min(hn::MulAdd(x, inverse, zero), splat(255)); };
  int64_t i = 0;
#if HWY_TARGET == HWY_AVX2
  // Highway would narrow each vector by itself, in twice the instructions.
  const auto sixteen = [&](int64_t at) HWY_ATTR {
    return _mm256_packus_epi32(_mm256_cvtps_epi32(scaled(load(run + at)).raw),
                               _mm256_cvtps_epi32(scaled(load(run + at + kLanes)).raw));
  };
  for (constexpr int64_t kAtOnce = 32 / sizeof(Level); i + kAtOnce <= count; i += kAtOnce) {
    const __m256i packed =
        sizeof(Level) == 2
            ? _mm256_permute4x64_epi64(sixteen(i), 0xD8)
            : _mm256_permutevar8x32_epi32(_mm256_packus_epi16(sixteen(i), sixteen(i + 16)),
                                          _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(levels + i), packed);
  }
#endif
  const hn::Rebind<Level, decltype(kFloats)> narrow;
  for (; i < count; i += kLanes) {
    auto some = hn::DemoteTo(narrow, hn::NearestInt(scaled(load_first(run + i, count - i))));
    if (!HWY_ARCH_X86 && is_signed) some = hn::Xor(some, hn::Set(narrow, 128));
    hn::StoreU(some, narrow, levels + i);
  }
}

template <class Level>
void round_rows(const Gemm& product, Range rows, Grid grid, bool is_signed, Rows<std::byte> levels,
                Grid* grids) {
  const LeftMatrix a = product.a;
  const int64_t length = product.layout.depth() / a.runs;
  const auto run_of = [&, all = product.rows](int64_t row, int64_t run) {
    return (a.gathered != nullptr ? a.gathered[run * all + row] : a.plain.row(row)) + a.offset;
  };
  // A few rows at a time, so that each one's divisions pass while the next is read.
  constexpr int64_t kTogether = 4;
  for (int64_t first = 0; first < rows.size(); first += kTogether) {
    const int64_t end = std::min(first + kTogether, rows.size());
    for (int64_t row = first; row < end; ++row) {
      Extremes extremes;
      for (int64_t run = 0; !grid && run < a.runs; ++run)
        extremes.add(run_of(rows.begin + row, run), length);
      grids[row] = grid ? grid : extremes.grid();
    }
    for (int64_t row = first; row < end; ++row) {
      const Vec inverse = splat(1 / grids[row].step);
      const Vec zero = splat(grids[row].zero);
      for (int64_t run = 0; run < a.runs; ++run) {
        round_run(run_of(rows.begin + row, run), length, inverse, zero, is_signed,
                  reinterpret_cast<Level*>(levels.row(row)) + run * length);
      }
    }
  }
}

void round_to_levels(const Gemm& product, Range rows, Grid grid, const IntegerTile& tile,
                     Rows<std::byte> levels, Grid* grids) {
  (tile.bytes == 1 ? round_rows<uint8_t> : round_rows<uint16_t>)(product, rows, grid,
                                                                 tile.is_signed, levels, grids);
}

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

void round_to_levels(const Gemm& product, Range rows, Grid grid, const IntegerTile& tile,
                     Rows<std::byte> levels, Grid* grids) {
  SMALTI_DISPATCH(round_to_levels)(product, rows, grid, tile, levels, grids);
}

}  // namespace smalti::kernels
#endif
