#include "kernels/copy.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/copy.cc"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

template <int64_t kSize>
void copy_elements(const uint8_t* from, Strides2d from_strides, uint8_t* to, Strides2d to_strides,
                   int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    const uint8_t* source = from + row * from_strides.row * kSize;
    uint8_t* target = to + row * to_strides.row * kSize;
    for (int64_t column = 0; column < columns; ++column) {
      std::memcpy(target + column * to_strides.column * kSize,
                  source + column * from_strides.column * kSize, kSize);
    }
  }
}

constexpr hn::FixedTag<uint8_t, 16> kBytes;
constexpr hn::FixedTag<uint32_t, 4> kWords;
constexpr hn::FixedTag<uint64_t, 2> kPairs;

/// Source columns and target rows are contiguous, and these many bytes apart.
HWY_INLINE void transpose_4x4(const uint8_t* from, int64_t from_step, uint8_t* to,
                              int64_t to_step) {
  hn::Vec<decltype(kPairs)> pairs[2][2];
  SMALTI_UNROLL
  for (int i = 0; i < 2; ++i) {
    const auto even = hn::BitCast(kWords, hn::LoadU(kBytes, from + 2 * i * from_step));
    const auto odd = hn::BitCast(kWords, hn::LoadU(kBytes, from + (2 * i + 1) * from_step));
    pairs[0][i] = hn::BitCast(kPairs, hn::InterleaveLower(kWords, even, odd));
    pairs[1][i] = hn::BitCast(kPairs, hn::InterleaveUpper(kWords, even, odd));
  }
  SMALTI_UNROLL
  for (int i = 0; i < 2; ++i) {
    const auto even = hn::InterleaveLower(kPairs, pairs[i][0], pairs[i][1]);
    const auto odd = hn::InterleaveUpper(kPairs, pairs[i][0], pairs[i][1]);
    hn::StoreU(hn::BitCast(kBytes, even), kBytes, to + 2 * i * to_step);
    hn::StoreU(hn::BitCast(kBytes, odd), kBytes, to + (2 * i + 1) * to_step);
  }
}

/// For at least 4 rows and columns. The last squares overlap their neighbours.
void transpose(const uint8_t* from, int64_t from_step, uint8_t* to, int64_t to_step, int64_t rows,
               int64_t columns) {
  constexpr int64_t kBand = 16;  // one cache line of each source column
  for (int64_t band = 0; band < rows; band += kBand) {
    for (int64_t j = 0; j < columns; j += 4) {
      const int64_t column = std::min(j, columns - 4);
      for (int64_t i = band; i < std::min(band + kBand, rows); i += 4) {
        const int64_t row = std::min(i, rows - 4);
        transpose_4x4(from + column * from_step + row * 4, from_step,
                      to + row * to_step + column * 4, to_step);
      }
    }
  }
}

/// Planes to packed rows, for at least one vector of those. Three are how images enter a network,
/// and two how it shuffles channels.
template <int kPlanes>
void interleave_planes(const uint8_t* from, int64_t plane_step, uint8_t* to, int64_t rows) {
  const hn::ScalableTag<uint8_t> bytes;
  float packed[kPlanes * kLanes];
  for (int64_t i = 0; i * kLanes < rows; ++i) {
    const int64_t row = overlapping_start(i, rows);
    const auto plane = [&](int64_t index) HWY_ATTR {
      return hn::BitCast(kFloats, hn::LoadU(bytes, from + index * plane_step + row * 4));
    };
    if constexpr (kPlanes == 2) hn::StoreInterleaved2(plane(0), plane(1), kFloats, packed);
    if constexpr (kPlanes == 3)
      hn::StoreInterleaved3(plane(0), plane(1), plane(2), kFloats, packed);
    std::memcpy(to + row * kPlanes * 4, packed, sizeof packed);
  }
}

/// Repeats one element along each row, of at least one vector.
void fill_rows(const uint8_t* from, int64_t from_step, uint8_t* to, int64_t to_step, int64_t rows,
               int64_t columns) {
  const hn::ScalableTag<uint8_t> bytes;
  for (int64_t row = 0; row < rows; ++row, from += from_step, to += to_step) {
    int32_t element;
    std::memcpy(&element, from, sizeof element);
    for (int64_t i = 0; i * kLanes < columns; ++i)
      hn::StoreU(hn::BitCast(bytes, hn::Set(kInts, element)), bytes,
                 to + 4 * overlapping_start(i, columns));
  }
}

void copy_matrix(int64_t size, const uint8_t* from, Strides2d from_strides, uint8_t* to,
                 Strides2d to_strides, int64_t rows, int64_t columns) {
  if (from_strides.column == 1 && to_strides.column == 1 && columns * size >= 16) {
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(to + row * to_strides.row * size, from + row * from_strides.row * size,
                  columns * size);
    }
    return;
  }
  if (size == 4 && from_strides.column == 0 && to_strides.column == 1 && columns >= kLanes)
    return fill_rows(from, from_strides.row * 4, to, to_strides.row * 4, rows, columns);
  if (size == 4 && from_strides.row == 1 && to_strides.column == 1) {
    if (rows >= 4 && columns >= 4) {
      return transpose(from, from_strides.column * 4, to, to_strides.row * 4, rows, columns);
    }
    if (rows >= kLanes && (columns == 2 || columns == 3) && to_strides.row == columns) {
      const auto interleave = columns == 2 ? interleave_planes<2> : interleave_planes<3>;
      return interleave(from, from_strides.column * 4, to, rows);
    }
  }
  const auto copy = size == 1   ? copy_elements<1>
                    : size == 2 ? copy_elements<2>
                    : size == 4 ? copy_elements<4>
                                : copy_elements<8>;
  copy(from, from_strides, to, to_strides, rows, columns);
}

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

void copy_matrix(size_t element_size, const void* from, Strides2d from_strides, void* to,
                 Strides2d to_strides, int64_t rows, int64_t columns) {
  const auto copy = SMALTI_DISPATCH(copy_matrix);
  copy(static_cast<int64_t>(element_size), static_cast<const uint8_t*>(from), from_strides,
       static_cast<uint8_t*>(to), to_strides, rows, columns);
}

}  // namespace smalti::kernels
#endif
