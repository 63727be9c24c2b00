#include "kernels/functions/plain_product.h"

#include "kernels/activation.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/functions/plain_product.cc"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kMostTerms = 64;

/// Some terms of every sum.
template <class T>
struct Terms {
  Rows<const T> a, b;
  Rows<T> c;
  int64_t rows, count;
  bool are_first;
};

/// Adds to the strip's rows from `row` on, in ever lower tiles.
template <int kRows, int kVectors, class D, class T>
HWY_INLINE void add_to_tiles(D d, const Terms<T>& strip, int64_t row) {
  constexpr int64_t kWidth = hn::MaxLanes(D());
  for (; row + kRows <= strip.rows; row += kRows) {
    const auto c = [&](int i) { return strip.c.row(row + i / kVectors) + i % kVectors * kWidth; };
    hn::Vec<D> sums[kRows * kVectors];
    SMALTI_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i)
      sums[i] = strip.are_first ? hn::Zero(d) : hn::LoadU(d, c(i));
    for (int64_t k = 0; k < strip.count; ++k) {
      SMALTI_UNROLL
      for (int i = 0; i < kRows * kVectors; ++i) {
        const auto a = hn::Set(d, strip.a.row(row + i / kVectors)[k]);
        const auto b = hn::LoadU(d, strip.b.row(k) + i % kVectors * kWidth);
        if constexpr (std::is_integral_v<T>) {
          sums[i] += a * b;
        } else {
          sums[i] = hn::MulAdd(a, b, sums[i]);
        }
      }
    }
    SMALTI_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) hn::StoreU(sums[i], d, c(i));
  }
  if constexpr (kRows > 1) add_to_tiles<kRows == 8 ? 4 : 1, kVectors>(d, strip, row);
}

/// The columns from `column` on, in ever narrower strips.
template <int kVectors, class D, class T>
HWY_INLINE void add_to_strips(D d, const Terms<T>& terms, int64_t column, int64_t columns) {
  constexpr int64_t kWidth = kVectors * hn::MaxLanes(D());
  for (; column + kWidth <= columns; column += kWidth) {
    Terms<T> strip = terms;
    strip.b.data += column;
    strip.c.data += column;
    // Rows that lie far apart may all fall in one set of the cache.
    alignas(64) T packed[kMostTerms * kWidth];
    if (terms.rows >= 16) {
      for (int64_t k = 0; k < terms.count; ++k)
        std::copy_n(strip.b.row(k), kWidth, packed + k * kWidth);
      strip.b = {packed, kWidth};
    }
    add_to_tiles<8 / kVectors, kVectors>(d, strip, 0);
  }
  if constexpr (kVectors > 1) {
    add_to_strips<1>(d, terms, column, columns);
  } else if constexpr (kWidth > 1) {
    add_to_strips<1>(hn::Half<D>(), terms, column, columns);
  }
}

template <class T>
void plain_product(const T* a, const T* b, T* c, int64_t rows, int64_t depth, int64_t columns) {
  constexpr int64_t kMostRows = 64;
  for (int64_t row = 0; row < rows; row += kMostRows) {
    for (int64_t k = 0; k == 0 || k < depth; k += kMostTerms) {
      const Terms<T> terms = {.a = {a + row * depth + k, depth},
                              .b = {b + k * columns, columns},
                              .c = {c + row * columns, columns},
                              .rows = std::min(kMostRows, rows - row),
                              .count = std::min(kMostTerms, depth - k),
                              .are_first = k == 0};
      add_to_strips<2>(hn::ScalableTag<T>(), terms, 0, columns);
    }
  }
}

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

template <class T>
void plain_product(const T* a, const T* b, T* c, int64_t rows, int64_t depth, int64_t columns) {
  SMALTI_DISPATCH(plain_product<T>)(a, b, c, rows, depth, columns);
}

template void plain_product(const double*, const double*, double*, int64_t, int64_t, int64_t);
template void plain_product(const uint32_t*, const uint32_t*, uint32_t*, int64_t, int64_t, int64_t);
template void plain_product(const uint64_t*, const uint64_t*, uint64_t*, int64_t, int64_t, int64_t);

}  // namespace smalti::kernels
#endif
