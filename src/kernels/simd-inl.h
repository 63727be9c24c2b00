// The vector type and the helpers that all kernels share. Included once for each target.
#if defined(SMALTI_KERNELS_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SMALTI_KERNELS_SIMD_INL_H
#undef SMALTI_KERNELS_SIMD_INL_H
#else
#define SMALTI_KERNELS_SIMD_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

#include "kernels/target.h"

/// Unrolls a loop of constant length, so that the arrays it indexes become registers.
#ifdef SMALTI_SANITIZED  // Unrolling instrumented loops takes the compiler many minutes.
#define SMALTI_UNROLL
#else
#define SMALTI_UNROLL _Pragma("GCC unroll 64")
#endif

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
using Vec = hn::Vec<decltype(kFloats)>;
constexpr hn::RebindToSigned<decltype(kFloats)> kInts;
using Ints = hn::Vec<decltype(kInts)>;
constexpr int64_t kLanes = hn::MaxLanes(kFloats);
constexpr int kRegisters = HWY_ARCH_X86 && kLanes < 16 ? 16 : 32;

HWY_INLINE Vec splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Vec load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(Vec value, float* to) { hn::StoreU(value, kFloats, to); }

/// Fewer elements than a vector has, in a piece for each bit of `count`. Other lanes are zero.
template <class D>
HWY_INLINE hn::Vec<D> load_pieces(D d, const hn::TFromD<D>* from, int64_t count) {
  if constexpr (constexpr int64_t kHalf = hn::MaxLanes(D()) / 2; kHalf > 0) {
    const hn::Half<D> half;
    const auto rest = load_pieces(half, from + (count & kHalf), count);
    return (count & kHalf) != 0 ? hn::Combine(d, rest, hn::LoadU(half, from))
                                : hn::Combine(d, hn::Zero(half), rest);
  }
  return hn::Zero(d);
}

template <class D>
HWY_INLINE void store_pieces(hn::Vec<D> value, D /*d*/, hn::TFromD<D>* to, int64_t count) {
  if constexpr (constexpr int64_t kHalf = hn::MaxLanes(D()) / 2; kHalf > 0) {
    const hn::Half<D> half;
    auto piece = hn::LowerHalf(half, value);
    if ((count & kHalf) != 0) {
      hn::StoreU(piece, half, to);
      piece = hn::UpperHalf(half, value);
    }
    store_pieces(piece, half, to + (count & kHalf), count);
  }
}

/// Touches only `count` floats, and zeroes the other lanes.
HWY_INLINE Vec load_first(const float* from, int64_t count) {
  if (count >= kLanes) return load(from);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return hn::MaskedLoad(hn::FirstN(kFloats, count), kFloats, from);
#else
  return load_pieces(kFloats, from, count);
#endif
}

HWY_INLINE void store_first(Vec value, float* to, int64_t count) {
  if (count >= kLanes) return store(value, to);
#if HWY_TARGET == HWY_AVX3
  hn::BlendedStore(value, hn::FirstN(kFloats, count), kFloats, to);
#else
  // AVX2's masked store takes AMD's processors a dozen cycles.
  store_pieces(value, kFloats, to, count);
#endif
}

/// Calls visit(start, count) for each vector of a row. The count is constant but for the last.
template <int64_t kWidth = kLanes, class Visit>
HWY_INLINE void for_each_vector(int64_t columns, Visit visit) {
  int64_t i = 0;
  for (; i + kWidth <= columns; i += kWidth) visit(i, kWidth);
  if (i < columns) visit(i, columns - i);
}

// These let NaN through.
#if HWY_ARCH_ARM
// Highway would choose the instructions that drop it.
HWY_INLINE Vec at_least(Vec low, Vec x) { return Vec(vmaxq_f32(low.raw, x.raw)); }
HWY_INLINE Vec at_most(Vec high, Vec x) { return Vec(vminq_f32(high.raw, x.raw)); }
#else
// x86 returns the second operand if either is NaN.
HWY_INLINE Vec at_least(Vec low, Vec x) { return hn::Max(low, x); }
HWY_INLINE Vec at_most(Vec high, Vec x) { return hn::Min(high, x); }
#endif
HWY_INLINE Vec clamp(Vec x, Vec low, Vec high) { return at_most(high, at_least(low, x)); }

/// Where vector `index` starts among `count` >= kLanes floats. The last one overlaps its
/// neighbour, which saves masks where computing an element twice does no harm.
HWY_INLINE int64_t overlapping_start(int64_t index, int64_t count) {
  return std::min(index * kLanes, count - kLanes);
}

}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
