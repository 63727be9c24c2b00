// Mixing rows suits SIMD, as all lanes share their weights. So columns are mixed the same way, in
// strips that are turned on their side and fit the L1 cache. One inner loop then serves both axes
// and any number of channels, with no idle lanes.
#include "image/resize/convolve.h"

#include <algorithm>
#include <cstring>

#include "kernels/target.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/resize/convolve.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "image/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::image::HWY_NAMESPACE {
namespace {

using D8 = hn::ScalableTag<uint8_t>;
using D16 = hn::Repartition<int16_t, D8>;
using D32 = hn::Repartition<int32_t, D8>;
using V8 = hn::Vec<D8>;
using V16 = hn::Vec<D16>;
using V32 = hn::Vec<D32>;

constexpr int64_t kLanes = hn::MaxLanes(D8());
constexpr int32_t kHalf = 1 << (kWeightBits - 1);
constexpr int64_t kStripBytes = 20 << 10;

HWY_INLINE V16 broadcast(const int16_t (&pair)[2]) {
  int32_t both = 0;
  std::memcpy(&both, pair, sizeof(both));
  return hn::BitCast(D16(), hn::Set(D32(), both));
}

/// The weighted sums for a quarter of a vector of bytes.
struct Sums {
  HWY_INLINE Sums() { high = high_rest = low = low_rest = hn::Zero(D32()); }

  /// Each 32 bits of `pairs` hold a byte from each of two rows, widened.
  HWY_INLINE void add(V8 pairs, V16 high_weights, V16 low_weights) {
    const V16 values = hn::BitCast(D16(), pairs);
    high = hn::ReorderWidenMulAccumulate(D32(), values, high_weights, high, high_rest);
    low = hn::ReorderWidenMulAccumulate(D32(), values, low_weights, low, low_rest);
  }

  /// With a half added, for rounding. Until here, the order of the lanes depends on the target.
  HWY_INLINE V32 total() const {
    const V32 highs = hn::ShiftLeft<kLowWeightBits>(hn::RearrangeToOddPlusEven(high, high_rest));
    const V32 lows = hn::RearrangeToOddPlusEven(low, low_rest);
    return hn::Add(hn::Add(highs, lows), hn::Set(D32(), kHalf));
  }

  V32 high, high_rest, low, low_rest;
};

/// The whole parts of two vectors of sums, in alternate lanes, clamped to the range of a byte.
HWY_INLINE V16 whole_parts(const Sums& even, const Sums& odd) {
  const V16 both = hn::OddEven(hn::BitCast(D16(), hn::ShiftRight<kWeightBits - 16>(odd.total())),
                               hn::BitCast(D16(), hn::ShiftRight<kWeightBits>(even.total())));
  return hn::Min(hn::Max(both, hn::Zero(D16())), hn::Set(D16(), 255));
}

/// The weighted sum of `count` vectors that lie `step` apart.
HWY_INLINE V8 mix(const uint8_t* at, int64_t step, int64_t count, const WeightPair* weights) {
  const D8 d;
  const V8 zero = hn::Zero(d);
  Sums first, second, third, fourth;
  do {
    // An odd last row is paired with itself, at a weight of zero.
    const V8 upper = hn::LoadU(d, at);
    const V8 lower = hn::LoadU(d, count > 1 ? at + step : at);
    const V8 left = hn::InterleaveLower(d, upper, lower);
    const V8 right = hn::InterleaveUpper(d, upper, lower);
    const V16 high = broadcast(weights->high);
    const V16 low = broadcast(weights->low);
    first.add(hn::InterleaveLower(d, left, zero), high, low);
    second.add(hn::InterleaveUpper(d, left, zero), high, low);
    third.add(hn::InterleaveLower(d, right, zero), high, low);
    fourth.add(hn::InterleaveUpper(d, right, zero), high, low);
    at += 2 * step;
    ++weights;
    count -= 2;
  } while (count > 0);

  const V16 dealt =
      hn::Or(whole_parts(first, third), hn::ShiftLeft<8>(whole_parts(second, fourth)));
  alignas(kBlock) static constexpr uint8_t kInOrder[kBlock] = {0, 4, 8,  12, 1, 5, 9,  13,
                                                               2, 6, 10, 14, 3, 7, 11, 15};
  return hn::TableLookupBytes(hn::BitCast(d, dealt), hn::LoadDup128(d, kInOrder));
}

/// The same for a single byte.
uint8_t mix_one(const uint8_t* at, int64_t step, int64_t count, const WeightPair* weights) {
  int64_t sum = kHalf;
  for (int64_t k = 0; k < count; ++k) sum += at[k * step] * weights[k / 2].weight(k % 2);
  return std::clamp<int64_t>(sum >> kWeightBits, 0, 255);
}

/// Block b of the vector comes from row b * kBlock.
template <class D>
HWY_INLINE hn::Vec<D> load_blocks(D d, const uint8_t* const* rows, int64_t x) {
  if constexpr (hn::MaxLanes(D()) == kBlock) {
    return hn::LoadU(d, rows[0] + x);
  } else {
    constexpr hn::Half<D> kHalved;
    return hn::Combine(d, load_blocks(kHalved, rows + hn::MaxLanes(kHalved), x),
                       load_blocks(kHalved, rows, x));
  }
}

template <class D>
HWY_INLINE void store_blocks(hn::Vec<D> blocks, D d, uint8_t* const* rows, int64_t x) {
  if constexpr (hn::MaxLanes(D()) == kBlock) {
    hn::StoreU(blocks, d, rows[0] + x);
  } else {
    constexpr hn::Half<D> kHalved;
    store_blocks(hn::LowerHalf(kHalved, blocks), kHalved, rows, x);
    store_blocks(hn::UpperHalf(kHalved, blocks), kHalved, rows + hn::MaxLanes(kHalved), x);
  }
}

/// Makes a vector of each of these byte columns of kLanes rows.
void rows_to_strip(const uint8_t* const* rows, Range columns, uint8_t* strip) {
  if (columns.size() < kBlock) {
    for (int64_t x = columns.begin; x < columns.end; ++x) {
      for (int64_t lane = 0; lane < kLanes; ++lane) *strip++ = rows[lane][x];
    }
    return;
  }
  for (int64_t next = 0; next < columns.size(); next += kBlock) {
    const int64_t x = std::min(next, columns.size() - kBlock);
    V8 tile[kBlock];
#pragma GCC unroll 16
    for (int i = 0; i < kBlock; ++i) tile[i] = load_blocks(D8(), rows + i, columns.begin + x);
    transpose_blocks(D8(), tile);
#pragma GCC unroll 16
    for (int i = 0; i < kBlock; ++i) hn::Store(tile[i], D8(), strip + (x + i) * kLanes);
  }
}

void strip_to_rows(const uint8_t* strip, Range columns, uint8_t* const* rows) {
  if (columns.size() < kBlock) {
    for (int64_t x = columns.begin; x < columns.end; ++x) {
      for (int64_t lane = 0; lane < kLanes; ++lane) rows[lane][x] = *strip++;
    }
    return;
  }
  for (int64_t next = 0; next < columns.size(); next += kBlock) {
    const int64_t x = std::min(next, columns.size() - kBlock);
    V8 tile[kBlock];
#pragma GCC unroll 16
    for (int i = 0; i < kBlock; ++i) tile[i] = hn::Load(D8(), strip + (x + i) * kLanes);
    transpose_blocks(D8(), tile);
#pragma GCC unroll 16
    for (int i = 0; i < kBlock; ++i) store_blocks(tile[i], D8(), rows + i, columns.begin + x);
  }
}

/// `strip` begins at the pixel `origin`.
void mix_strip(const uint8_t* strip, int64_t origin, int channels, const Taps& taps, Range outputs,
               uint8_t* out) {
  const int64_t step = channels * kLanes;
  for (int64_t x = outputs.begin; x < outputs.end; ++x) {
    const Taps::Window window = taps.windows[x];
    const WeightPair* weights = &taps.pairs[window.first_pair];
    const uint8_t* pixel = strip + (window.first - origin) * step;
    for (int c = 0; c < channels; ++c, out += kLanes) {
      hn::Store(mix(pixel + c * kLanes, step, window.count, weights), D8(), out);
    }
  }
}

}  // namespace

void mix_columns(const Pixels& source, const Taps& taps, uint8_t* out, Workspace& workspace) {
  const int channels = source.channels;
  const int64_t width = taps.outputs();
  const int64_t strips = std::min(
      ceil_div((source.size.width + width) * channels * kLanes, kStripBytes), ceil_div(width, 32));
  const auto bytes_of = [&](Range x) { return Range{x.begin * channels, x.end * channels}; };

  for (int64_t top = 0; top < source.size.height; top += kLanes) {
    const uint8_t* source_rows[kLanes];
    uint8_t* out_rows[kLanes];
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      // Spare lanes repeat the last row.
      const int64_t y = std::min(top + lane, source.size.height - 1);
      source_rows[lane] = source.at(0, y);
      out_rows[lane] = out + y * width * channels;
    }
    for (int64_t index = 0; index < strips; ++index) {
      const Range outputs = share(width, strips, index);
      const Range inputs = taps.reach(outputs);
      uint8_t* strip =
          workspace.buffer(Workspace::kStrip, (inputs.size() + outputs.size()) * channels * kLanes);
      uint8_t* mixed = strip + inputs.size() * channels * kLanes;
      rows_to_strip(source_rows, bytes_of(inputs), strip);
      mix_strip(strip, inputs.begin, channels, taps, outputs, mixed);
      strip_to_rows(mixed, bytes_of(outputs), out_rows);
    }
  }
}

void mix_rows(const Pixels& source, const Taps& taps, uint8_t* out) {
  const int64_t bytes = source.size.width * source.channels;
  const int64_t step = source.y_step;
  for (const Taps::Window window : taps.windows) {
    const uint8_t* row = source.at(0, window.first);
    const WeightPair* weights = &taps.pairs[window.first_pair];
    if (bytes < kLanes) {
      for (int64_t x = 0; x < bytes; ++x) out[x] = mix_one(row + x, step, window.count, weights);
    } else {
      for (int64_t next = 0; next < bytes; next += kLanes) {
        const int64_t x = std::min(next, bytes - kLanes);
        hn::StoreU(mix(row + x, step, window.count, weights), D8(), out + x);
      }
    }
    out += bytes;
  }
}

}  // namespace smalti::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::image {

void convolve_x(const Pixels& source, const Taps& taps, uint8_t* out, Workspace& workspace) {
  SMALTI_DISPATCH(mix_columns)(source, taps, out, workspace);
}

void convolve_y(const Pixels& source, const Taps& taps, uint8_t* out) {
  SMALTI_DISPATCH(mix_rows)(source, taps, out);
}

}  // namespace smalti::image
#endif
