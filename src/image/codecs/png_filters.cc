// The Average and Paeth filters predict a pixel from its finished neighbours on the left and above,
// so a row offers nothing to do in parallel. A diagonal does: sixteen rows advance together, one in
// each lane, with every row a pixel behind the row above it.
#include "image/codecs/png_filters.h"

#include <algorithm>

#include "kernels/target.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/codecs/png_filters.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "image/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::image::HWY_NAMESPACE {
namespace {

static_assert(kPngBandRows == kBlock);

using D = hn::Full128<uint8_t>;
using V = hn::Vec<D>;

// Paeth's predictor takes whichever neighbour is nearest to left + up - corner. That is the corner
// if it lies in the middle third between the other two, and else the one farther from the corner.
HWY_INLINE int paeth(int left, int up, int corner) {
  const int low = std::min(left, up);
  const int high = std::max(left, up);
  const int unless_high = 2 * (high - corner) <= corner - low ? low : corner;
  return 2 * (corner - low) <= high - corner ? high : unless_high;
}

HWY_INLINE V paeth(V left, V up, V corner) {
  const V low = hn::Min(left, up);
  const V high = hn::Max(left, up);
  const V above = hn::SaturatedSub(high, corner);
  const V below = hn::SaturatedSub(corner, low);
  const V zero = hn::Zero(D());
  const auto take_low = hn::Eq(hn::SaturatedSub(above, hn::SaturatedSub(below, above)), zero);
  const auto take_high = hn::Eq(hn::SaturatedSub(below, hn::SaturatedSub(above, below)), zero);
  return hn::IfThenElse(take_high, high, hn::IfThenElse(take_low, low, corner));
}

HWY_INLINE V average_rounded_down(V a, V b) {
  return hn::Sub(hn::AverageRound(a, b), hn::And(hn::Xor(a, b), hn::Set(D(), 1)));
}

/// A row's filter is at row[-1] here and below.
template <int kPixel>
HWY_NOINLINE void restore_bytes(uint8_t* row, int64_t step, int64_t begin, int64_t end) {
  const uint8_t* above = row - step;
  const uint8_t filter = row[-1];
  if (filter == kPngNone) return;
  for (int64_t i = begin; i < end; ++i) {
    const int left = i < kPixel ? 0 : row[i - kPixel];
    const int corner = i < kPixel ? 0 : above[i - kPixel];
    row[i] += filter == kPngPaeth ? paeth(left, above[i], corner)
              : filter == kPngSub ? left
              : filter == kPngUp  ? above[i]
                                  : (left + above[i]) / 2;
  }
}

/// Adds to each byte those that lie a multiple of kDistance before it.
template <int kDistance>
HWY_INLINE V running_sum(V bytes) {
  if constexpr (kDistance >= kBlock) {
    return bytes;
  } else {
    return running_sum<2 * kDistance>(hn::Add(bytes, hn::ShiftLeftBytes<kDistance>(D(), bytes)));
  }
}

template <int kPixel>
void restore_row(uint8_t* row, int64_t step, int64_t bytes) {
  const D d;
  int64_t i = 0;
  if (row[-1] == kPngUp) {
    for (; i + kBlock <= bytes; i += kBlock) {
      hn::StoreU(hn::Add(hn::LoadU(d, row + i), hn::LoadU(d, row + i - step)), d, row + i);
    }
  } else if (row[-1] == kPngSub) {
    uint8_t positions[kBlock];
    for (int k = 0; k < kBlock; ++k) positions[k] = kBlock - kPixel + k % kPixel;
    const V last_pixel = hn::LoadU(d, positions);
    for (V done = hn::Zero(d); i + kBlock <= bytes; i += kBlock) {
      done = hn::Add(running_sum<kPixel>(hn::LoadU(d, row + i)),
                     hn::TableLookupBytes(done, last_pixel));
      hn::StoreU(done, d, row + i);
    }
  }
  restore_bytes<kPixel>(row, step, i, bytes);
}

V gather(const uint8_t* first, int64_t step) {
  uint8_t lanes[kBlock];
  for (int i = 0; i < kBlock; ++i) lanes[i] = first[i * step];
  return hn::LoadU(D(), lanes);
}

/// Restores `bytes` of each of sixteen rows, from `start` in the first row and a pixel earlier in
/// each one below. All that lies to the left must be done.
template <int kPixel>
void restore_diagonals(uint8_t* start, int64_t step, int64_t bytes, V filters) {
  const D d;
  const int64_t slant = step - kPixel;
  // Paeth's predictor does for None, Sub and Up too, with zeros for the neighbours they ignore.
  const auto is = [&](PngFilter filter) HWY_ATTR { return hn::Eq(filters, hn::Set(d, filter)); };
  const V uses_corner = hn::VecFromMask(d, is(kPngPaeth));
  const V uses_left = hn::Or(uses_corner, hn::VecFromMask(d, is(kPngSub)));
  const V uses_up = hn::Or(uses_corner, hn::VecFromMask(d, is(kPngUp)));
  const auto averages = is(kPngAverage);

  // A pixel's worth of history comes before each block's own diagonals.
  V done[kPixel + kBlock];
  V up[kPixel + kBlock];
  for (int k = 0; k < kPixel; ++k) {
    done[k] = gather(start + k - kPixel, slant);
    up[k] = gather(start + k - kPixel - step, slant);
  }
  for (uint8_t* at = start; at < start + bytes; at += kBlock) {
    V block[kBlock];
#pragma GCC unroll 16
    for (int row = 0; row < kBlock; ++row) block[row] = hn::LoadU(d, at + row * slant);
    transpose_blocks(d, block);
#pragma GCC unroll 16
    for (int k = 0; k < kBlock; ++k) {
      const V left = done[k];
      const V above = hn::CombineShiftRightBytes<kBlock - 1>(d, left, hn::Set(d, at[k - step]));
      const V nearest =
          paeth(hn::And(left, uses_left), hn::And(above, uses_up), hn::And(up[k], uses_corner));
      const V predicted = hn::IfThenElse(averages, average_rounded_down(left, above), nearest);
      done[kPixel + k] = block[k] = hn::Add(block[k], predicted);
      up[kPixel + k] = above;
    }
    transpose_blocks(d, block);
#pragma GCC unroll 16
    for (int row = 0; row < kBlock; ++row) hn::StoreU(block[row], d, at + row * slant);
#pragma GCC unroll 4
    for (int k = 0; k < kPixel; ++k) {
      done[k] = done[kBlock + k];
      up[k] = up[kBlock + k];
    }
  }
}

/// The diagonals leave a triangle at each end of the band, which is done byte by byte.
template <int kPixel>
void restore_band(uint8_t* top, int64_t step, int64_t bytes) {
  const auto start_of = [](int row) { return (kBlock - row) * kPixel; };
  const int64_t middle = (bytes - start_of(0)) / kBlock * kBlock;
  for (int row = 0; row < kBlock; ++row) {
    restore_bytes<kPixel>(top + row * step, step, 0, start_of(row));
  }
  restore_diagonals<kPixel>(top + start_of(0), step, middle, gather(top - 1, step));
  for (int row = 0; row < kBlock; ++row) {
    restore_bytes<kPixel>(top + row * step, step, start_of(row) + middle, bytes);
  }
}

template <int kPixel>
void restore(uint8_t* rows, int64_t step, Size size) {
  const int64_t bytes = size.width * kPixel;
  for (int64_t y = 0; y < size.height;) {
    uint8_t* row = rows + y * step + 1;
    if (row[-1] >= kPngAverage && y + kBlock <= size.height && size.width >= 2 * kBlock) {
      restore_band<kPixel>(row, step, bytes);
      y += kBlock;
    } else {
      restore_row<kPixel>(row, step, bytes);
      ++y;
    }
  }
}

}  // namespace

void unfilter(uint8_t* rows, int64_t step, Size size, int pixel_bytes) {
  switch (pixel_bytes) {
    case 1: return restore<1>(rows, step, size);
    case 2: return restore<2>(rows, step, size);
    case 3: return restore<3>(rows, step, size);
    default: return restore<4>(rows, step, size);
  }
}

}  // namespace smalti::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::image {

void unfilter_png(uint8_t* rows, int64_t step, Size size, int pixel_bytes) {
  SMALTI_DISPATCH(unfilter)(rows, step, size, pixel_bytes);
}

}  // namespace smalti::image
#endif
