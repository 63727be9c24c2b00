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
  if (columns < std::min<int64_t>(rows, 8)) {  // The inner loop should be the long one.
    std::swap(rows, columns);
    std::swap(from_strides.row, from_strides.column);
    std::swap(to_strides.row, to_strides.column);
  }
  for (int64_t row = 0; row < rows; ++row) {
    const uint8_t* source = from + row * from_strides.row * kSize;
    uint8_t* target = to + row * to_strides.row * kSize;
#pragma GCC unroll 4
    for (int64_t column = 0; column < columns; ++column) {
      std::memcpy(target + column * to_strides.column * kSize,
                  source + column * from_strides.column * kSize, kSize);
    }
  }
}

/// Each 16 bytes of a vector, from places that are `step` apart.
template <class D>
HWY_INLINE hn::Vec<D> load_blocks(D d, const uint8_t* from, int64_t step) {
  if constexpr (constexpr int64_t kHalf = hn::MaxLanes(D()) / 32; kHalf > 0) {
    const hn::Half<D> half;
    return hn::Combine(d, load_blocks(half, from + kHalf * step, step),
                       load_blocks(half, from, step));
  }
  return hn::LoadU(d, from);
}

template <class D>
HWY_INLINE void store_blocks(hn::Vec<D> bytes, D d, uint8_t* to, int64_t step) {
  if constexpr (constexpr int64_t kHalf = hn::MaxLanes(D()) / 32; kHalf > 0) {
    const hn::Half<D> half;
    store_blocks(hn::LowerHalf(half, bytes), half, to, step);
    store_blocks(hn::UpperHalf(half, bytes), half, to + kHalf * step, step);
  } else {
    hn::StoreU(bytes, d, to);
  }
}

/// Squares of 16 bytes a side, either kDown or kAcross of them. Source columns and target rows are
/// contiguous, and these many bytes apart. If one has fewer `columns`, the last is repeated.
template <class T, int kDown = 1, int kAcross = 1, int kSide = 16 / sizeof(T)>
HWY_INLINE void transpose_squares(const uint8_t* from, int64_t from_step, uint8_t* to,
                                  int64_t to_step, int64_t columns = kSide) {
  constexpr hn::FixedTag<uint8_t, 16 * kDown * kAcross> kRaw;
  constexpr hn::FixedTag<T, kSide * kDown * kAcross> kLine;
  hn::Vec<decltype(kLine)> lines[kSide], before[kSide];
  SMALTI_UNROLL
  for (int i = 0; i < kSide; ++i) {
    const uint8_t* column = from + std::min<int64_t>(i, columns - 1) * from_step;
    lines[i] = hn::BitCast(kLine, kAcross == 1 ? hn::LoadU(kRaw, column)
                                               : load_blocks(kRaw, column, kSide * from_step));
  }
  SMALTI_UNROLL
  for (int shuffled = 1; shuffled < kSide; shuffled *= 2) {
    SMALTI_UNROLL
    for (int i = 0; i < kSide; ++i) before[i] = lines[i];
    SMALTI_UNROLL
    for (int i = 0; i < kSide / 2; ++i) {
      lines[2 * i] = hn::InterleaveLower(kLine, before[i], before[kSide / 2 + i]);
      lines[2 * i + 1] = hn::InterleaveUpper(kLine, before[i], before[kSide / 2 + i]);
    }
  }
  SMALTI_UNROLL
  for (int i = 0; i < kSide; ++i) {
    const auto row = hn::BitCast(kRaw, lines[i]);
    kDown == 1 ? hn::StoreU(row, kRaw, to + i * to_step)
               : store_blocks(row, kRaw, to + i * to_step, kSide * to_step);
  }
}

/// For at least that many squares. The last ones overlap their neighbours.
template <class T, int kDown, int kAcross>
void transpose_by(const uint8_t* from, int64_t from_step, uint8_t* to, int64_t to_step,
                  int64_t rows, int64_t columns) {
  constexpr int64_t kSize = sizeof(T), kRows = 16 / kSize * kDown, kColumns = 16 / kSize * kAcross;
  // Lines that lie far apart may all fall in one set of the cache, so each is used up at once.
  const int64_t height = to_step > from_step ? kRows : 64 / kSize;
  for (int64_t band = 0; band < rows; band += height) {
    for (int64_t j = 0; j < columns; j += kColumns) {
      const int64_t column = std::min(j, columns - kColumns);
      for (int64_t i = band; i < std::min(band + height, rows); i += kRows) {
        const int64_t row = std::min(i, rows - kRows);
        transpose_squares<T, kDown, kAcross>(from + column * from_step + row * kSize, from_step,
                                             to + row * to_step + column * kSize, to_step);
      }
    }
  }
}

/// Whole vectors go along the lines that lie further apart.
template <class T>
void transpose(const uint8_t* from, int64_t from_step, uint8_t* to, int64_t to_step, int64_t rows,
               int64_t columns) {
  constexpr int kSquares = sizeof(T) == 4 ? kLanes / 4 : 1;
  const bool is_across = to_step > from_step;
  const auto run = (is_across ? columns : rows) < kLanes ? transpose_by<T, 1, 1>
                   : is_across                           ? transpose_by<T, 1, kSquares>
                                                         : transpose_by<T, kSquares, 1>;
  run(from, from_step, to, to_step, rows, columns);
}

/// The same for packed rows that are shorter than a square's, as with a dozen bands in bytes. Each
/// store runs on into rows that are written later.
template <class T>
void transpose_thin(const uint8_t* from, int64_t from_step, uint8_t* to, int64_t rows,
                    int64_t columns) {
  constexpr int64_t kSize = sizeof(T), kSide = 16 / kSize;
  int64_t row = 0;
  for (; (rows - row - kSide + 1) * columns >= kSide; row += kSide)
    transpose_squares<T>(from + row * kSize, from_step, to + row * columns * kSize, columns * kSize,
                         columns);
  copy_elements<kSize>(from + row * kSize, {1, from_step / kSize}, to + row * columns * kSize,
                       {columns, 1}, rows - row, columns);
}

/// Planes to packed rows, for at least 16 of those. Three are how images enter a network,
/// and two how it shuffles channels.
template <class T, int kPlanes>
void interleave_planes(const uint8_t* from, int64_t plane_step, uint8_t* to, int64_t rows) {
  constexpr hn::CappedTag<T, 16> kElements;
  constexpr hn::Repartition<uint8_t, decltype(kElements)> kVector;
  constexpr int64_t kCount = hn::MaxLanes(kElements);
  for (int64_t i = 0; i < rows; i += kCount) {
    const int64_t first = std::min(i, rows - kCount) * int64_t{sizeof(T)};
    const auto plane = [&](int64_t index) HWY_ATTR {
      return hn::BitCast(kElements, hn::LoadU(kVector, from + index * plane_step + first));
    };
    T* packed = reinterpret_cast<T*>(to + first * kPlanes);
    if constexpr (kPlanes == 2) hn::StoreInterleaved2(plane(0), plane(1), kElements, packed);
    if constexpr (kPlanes == 3)
      hn::StoreInterleaved3(plane(0), plane(1), plane(2), kElements, packed);
  }
}

/// The reverse for three planes, which is how images leave a network.
template <class T>
void split_into_planes(const uint8_t* from, uint8_t* to, int64_t plane_step, int64_t count) {
  constexpr hn::CappedTag<T, 16> kElements;
  constexpr int64_t kCount = hn::MaxLanes(kElements);
  for (int64_t i = 0; i < count; i += kCount) {
    const int64_t first = std::min(i, count - kCount) * int64_t{sizeof(T)};
    hn::Vec<decltype(kElements)> planes[3];
    hn::LoadInterleaved3(kElements, reinterpret_cast<const T*>(from + 3 * first), planes[0],
                         planes[1], planes[2]);
    SMALTI_UNROLL
    for (int j = 0; j < 3; ++j)
      std::memcpy(to + j * plane_step + first, &planes[j], kCount * sizeof(T));
  }
}

/// Repeats one element along each row, of at least one vector.
template <class T>
void fill_rows(const uint8_t* from, int64_t from_step, uint8_t* to, int64_t to_step, int64_t rows,
               int64_t row_bytes) {
  constexpr hn::ScalableTag<uint8_t> kVector;
  for (int64_t row = 0; row < rows; ++row, from += from_step, to += to_step) {
    T element;
    std::memcpy(&element, from, sizeof element);
    const auto repeated = hn::BitCast(kVector, hn::Set(hn::ScalableTag<T>(), element));
    for (int64_t i = 0; i < row_bytes; i += 4 * kLanes)
      hn::StoreU(repeated, kVector, to + std::min(i, row_bytes - 4 * kLanes));
  }
}

/// Rows of kHalf bytes to twice that, in two moves that may overlap.
template <int64_t kHalf>
void copy_short_rows(const uint8_t* from, int64_t from_step, uint8_t* to, int64_t to_step,
                     int64_t rows, int64_t row_bytes) {
  if (row_bytes < kHalf) {
    if constexpr (kHalf > 1)
      copy_short_rows<kHalf / 2>(from, from_step, to, to_step, rows, row_bytes);
    return;
  }
  for (int64_t row = 0; row < rows; ++row, from += from_step, to += to_step) {
    std::memcpy(to, from, kHalf);
    std::memcpy(to + row_bytes - kHalf, from + row_bytes - kHalf, kHalf);
  }
}

template <class T>
void copy_as(const uint8_t* from, Strides2d from_strides, uint8_t* to, Strides2d to_strides,
             int64_t rows, int64_t columns) {
  constexpr int64_t kSize = sizeof(T);
  const int64_t row_bytes = columns * kSize, to_step = to_strides.row * kSize;
  if (from_strides.column == 1 && to_strides.column == 1) {
    if (row_bytes <= 64)
      return copy_short_rows<32>(from, from_strides.row * kSize, to, to_step, rows, row_bytes);
    for (int64_t row = 0; row < rows; ++row)
      std::memcpy(to + row * to_step, from + row * from_strides.row * kSize, row_bytes);
    return;
  }
  if (from_strides.column == 0 && to_strides.column == 1 && row_bytes >= 4 * kLanes)
    return fill_rows<T>(from, from_strides.row * kSize, to, to_step, rows, row_bytes);
  if (from_strides.row == 1 && to_strides.column == 1) {
    if (rows == 3 && from_strides.column == 3 && columns >= 16)
      return split_into_planes<T>(from, to, to_step, columns);
    if (rows >= 16 && (columns == 2 || columns == 3) && to_strides.row == columns) {
      const auto interleave = columns == 2 ? interleave_planes<T, 2> : interleave_planes<T, 3>;
      return interleave(from, from_strides.column * kSize, to, rows);
    }
    if (std::min(rows, columns) * kSize >= 16)
      return transpose<T>(from, from_strides.column * kSize, to, to_step, rows, columns);
    if (kSize < 4 && to_strides.row == columns && columns > 3 && row_bytes < 16)
      return transpose_thin<T>(from, from_strides.column * kSize, to, rows, columns);
  }
  copy_elements<kSize>(from, from_strides, to, to_strides, rows, columns);
}

void copy_matrix(int64_t size, const uint8_t* from, Strides2d from_strides, uint8_t* to,
                 Strides2d to_strides, int64_t rows, int64_t columns) {
  const auto copy = size == 1   ? copy_as<uint8_t>
                    : size == 2 ? copy_as<uint16_t>
                    : size == 4 ? copy_as<uint32_t>
                                : copy_as<uint64_t>;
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
