// Turning bytes on their side, so that work along a row becomes work across the lanes of vectors.
#if defined(SMALTI_IMAGE_TRANSPOSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SMALTI_IMAGE_TRANSPOSE_INL_H
#undef SMALTI_IMAGE_TRANSPOSE_INL_H
#else
#define SMALTI_IMAGE_TRANSPOSE_INL_H
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace smalti::image::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Bytes in the blocks that a vector is made of.
constexpr int kBlock = 16;

template <class D, class V>
HWY_INLINE void riffle(D d, const V* from, V* to) {
#pragma GCC unroll 8
  for (int i = 0; i < kBlock / 2; ++i) {
    to[2 * i] = hn::InterleaveLower(d, from[i], from[i + kBlock / 2]);
    to[2 * i + 1] = hn::InterleaveUpper(d, from[i], from[i + kBlock / 2]);
  }
}

/// Within each block, swaps byte i of vector j with byte j of vector i.
template <class D, class V>
HWY_INLINE void transpose_blocks(D d, V (&vectors)[kBlock]) {
  // A riffle rotates the eight bits of a byte's position by one.
  V other[kBlock];
  riffle(d, vectors, other);
  riffle(d, other, vectors);
  riffle(d, vectors, other);
  riffle(d, other, vectors);
}

}  // namespace smalti::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
