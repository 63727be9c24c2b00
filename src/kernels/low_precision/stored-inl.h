// Loads and stores of the elements that StoredRows may hold. Included once for each target.
#if defined(SMALTI_KERNELS_STORED_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SMALTI_KERNELS_STORED_INL_H
#undef SMALTI_KERNELS_STORED_INL_H
#else
#define SMALTI_KERNELS_STORED_INL_H
#endif

#include <cstring>

#include "kernels/quantization.h"
#include "kernels/simd-inl.h"

// Highway lacks some of x86's instructions. In assembly, they need no code to be compiled for them.
#undef SMALTI_X86
#undef SMALTI_VNNI
#if HWY_TARGET == HWY_AVX3
#define SMALTI_X86(name) _mm512_##name
#define SMALTI_VNNI(name, sum, a, b) asm(name " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#elif HWY_TARGET == HWY_AVX2
#define SMALTI_X86(name) _mm256_##name
#define SMALTI_VNNI(name, sum, a, b) asm("%{vex%} " name " %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b))
#elif HWY_ARCH_X86
#define SMALTI_X86(name) _mm_##name
#endif

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {

constexpr int64_t kVectorBytes = 4 * kLanes;
constexpr hn::ScalableTag<uint8_t> kBytes;
using Bytes = hn::Vec<decltype(kBytes)>;
constexpr hn::ScalableTag<int16_t> kWords;
using Words = hn::Vec<decltype(kWords)>;

using Raw = decltype(Ints::raw);

#if HWY_ARCH_X86
/// Adds to each lane the products of its two words in a and b.
HWY_INLINE Raw add_words(Raw sum, Raw a, Raw b) {
  sum = SMALTI_X86(add_epi32)(sum, SMALTI_X86(madd_epi16)(a, b));
  // Or else the compiler adds up products first, and runs out of registers.
  asm("" : "+v"(sum));
  return sum;
}
#endif

/// Inlined, it would keep its callers from being so.
HWY_NOINLINE inline Bytes load_odd_bytes(const std::byte* from, int64_t count) {
  return load_pieces(kBytes, reinterpret_cast<const uint8_t*>(from), count);
}

/// As load_first and store_first.
HWY_INLINE Bytes load_bytes(const std::byte* from, int64_t count) {
  if (count >= kVectorBytes) return hn::LoadU(kBytes, reinterpret_cast<const uint8_t*>(from));
#if HWY_TARGET == HWY_AVX3
  return {_mm512_maskz_loadu_epi8((uint64_t{1} << count) - 1, from)};
#else
  if (HWY_TARGET == HWY_AVX2 && count % 4 == 0)
    return hn::BitCast(kBytes, load_first(reinterpret_cast<const float*>(from), count / 4));
  return load_odd_bytes(from, count);
#endif
}

HWY_INLINE void store_bytes(Bytes bytes, std::byte* to, int64_t count) {
  if (count >= kVectorBytes) return hn::StoreU(bytes, kBytes, reinterpret_cast<uint8_t*>(to));
#if HWY_TARGET == HWY_AVX3
  _mm512_mask_storeu_epi8(to, (uint64_t{1} << count) - 1, bytes.raw);
#else
  store_pieces(bytes, kBytes, reinterpret_cast<uint8_t*>(to), count);
#endif
}

/// The first `count` elements of kSize bytes, as floats. Levels are not scaled.
template <int64_t kSize>
HWY_INLINE Vec load_stored(const std::byte* from, int64_t count) {
  if constexpr (kSize == 4) {
    return load_first(reinterpret_cast<const float*>(from), count);
  } else {
    using Element = std::conditional_t<kSize == 1, uint8_t, uint16_t>;
    const hn::Rebind<Element, decltype(kFloats)> narrow;
    auto elements = hn::Zero(narrow);
    if (count >= kLanes) {
      elements = hn::LoadU(narrow, reinterpret_cast<const Element*>(from));
    } else {
      const Bytes some = load_bytes(from, count * kSize);
      std::memcpy(&elements.raw, &some, kLanes * kSize);
    }
    const Ints wide = hn::PromoteTo(kInts, elements);
    return kSize == 1 ? hn::ConvertTo(kFloats, wide)
                      : hn::BitCast(kFloats, hn::ShiftLeft<16>(wide));
  }
}

/// Vector `index` of `count` elements.
template <int64_t kSize>
HWY_INLINE Vec load_vector(const std::byte* from, int64_t index, int64_t count) {
  if (count <= index * kLanes) return splat(0);
  return load_stored<kSize>(from + index * kLanes * kSize, count - index * kLanes);
}

HWY_INLINE Vec load_levels(const std::byte* from, Grid grid, int64_t count) {
  return (load_stored<1>(from, count) - splat(grid.zero)) * splat(grid.step);
}

/// The first `count` of these numbers, which are levels.
HWY_INLINE void store_low_bytes(Ints levels, std::byte* to, int64_t count) {
#if HWY_TARGET == HWY_AVX3
  const __m128i bytes = _mm512_maskz_cvtepi32_epi8(0xFFFF, levels.raw);
  if (count < kLanes) return _mm_mask_storeu_epi8(to, (1U << count) - 1, bytes);
#else
  const auto bytes = hn::DemoteTo(hn::Rebind<uint8_t, decltype(kInts)>(), levels).raw;
#endif
  std::memcpy(to, &bytes, std::min(count, kLanes));
}

/// Each number plus `zero`, and held to 0 to 255. Every 16 bytes have four from each vector in
/// turn.
HWY_INLINE Bytes narrow_in_blocks(Ints a, Ints b, Ints c, Ints d, Words zero) {
  // Highway would narrow each vector by itself, in twice the instructions.
  const auto plus_zero = [&](auto words)
                             HWY_ATTR { return hn::SaturatedAdd(Words{words}, zero).raw; };
#if HWY_ARCH_X86
  return {SMALTI_X86(packus_epi16)(plus_zero(SMALTI_X86(packs_epi32)(a.raw, b.raw)),
                                   plus_zero(SMALTI_X86(packs_epi32)(c.raw, d.raw)))};
#else
  return Bytes(
      vcombine_u8(vqmovun_s16(plus_zero(vcombine_s16(vqmovn_s32(a.raw), vqmovn_s32(b.raw)))),
                  vqmovun_s16(plus_zero(vcombine_s16(vqmovn_s32(c.raw), vqmovn_s32(d.raw))))));
#endif
}

/// The same, with the four vectors in order.
HWY_INLINE Bytes narrow_to_bytes(Ints a, Ints b, Ints c, Ints d, Words zero) {
  const Bytes bytes = narrow_in_blocks(a, b, c, d, zero);
#if HWY_TARGET == HWY_AVX3
  return {_mm512_permutexvar_epi32(
      _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), bytes.raw)};
#elif HWY_TARGET == HWY_AVX2
  return {_mm256_permutevar8x32_epi32(bytes.raw, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))};
#else
  return bytes;
#endif
}

/// To the nearest whole numbers, which must be within int32.
HWY_INLINE Ints nearest(Vec x) {
  // Highway would also look for overflow.
#if HWY_ARCH_X86
  return {SMALTI_X86(cvtps_epi32)(x.raw)};
#else
  return hn::NearestInt(x);
#endif
}

/// Makes a vector of levels of four vectors of elements, or in words of two.
template <int64_t kSize, bool kInWords>
struct ToLevels {
  static constexpr int64_t kAtOnce = (kInWords ? 2 : 4) * kLanes;

  HWY_INLINE explicit ToLevels(Grid grid)
      : inverse(splat(1 / grid.step)), zero(hn::Set(kWords, static_cast<int16_t>(grid.zero))) {}

  HWY_INLINE Bytes operator()(const std::byte* from, int64_t count) const {
    const auto levels = [&](int64_t index) HWY_ATTR {
      return nearest(hn::Min(load_vector<kSize>(from, index, count) * inverse, splat(255)));
    };
    const Ints a = levels(0);
    const Ints b = levels(1);
    return kInWords ? narrow_to_bytes(a, b, a, b, zero)
                    : narrow_to_bytes(a, b, levels(2), levels(3), zero);
  }

  Vec inverse;
  Words zero;
};

/// Two vectors in order, each number to the nearest. Only a CPU with a tile for bfloat16 gets here.
HWY_INLINE Bytes narrow_to_bfloat16([[maybe_unused]] Vec a, [[maybe_unused]] Vec b) {
  Bytes both = hn::Zero(kBytes);
#if HWY_TARGET == HWY_AVX3
  asm volatile("vcvtne2ps2bf16 %1, %2, %0" : "=v"(both.raw) : "v"(a.raw), "v"(b.raw));
#endif
  return both;
}

}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
