#include "kernels/low_precision/level_depthwise.h"

#include <array>
#include <memory>
#include <utility>

#include "base/os/memory.h"
#include "kernels/low_precision/tiles.h"
#include "kernels/panels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/low_precision/level_depthwise.cc"
#include <hwy/foreach_target.h>

#include "kernels/low_precision/stored-inl.h"
#include "kernels/math-inl.h"

#ifndef SMALTI_KERNELS_LEVEL_BLOCK
#define SMALTI_KERNELS_LEVEL_BLOCK
namespace smalti::kernels {

/// What a vector of bytes holds: one pixel's channels, alone or in groups, or several thin pixels.
enum class LevelOrder { kChannels, kGroups, kPixels };

/// Results that wait in float32 for an activation that is more than a clip.
struct Waiting {
  /// Its factors are in the order of the sums.
  Activation activation;
  float* floats;
  std::byte** places;
  int64_t count = 0;
};

/// The channels that fill a vector of bytes, and so four of sums.
struct LevelBlock {
  /// The vectors of a line whose inputs are interleaved together, so that those stay in L1.
  static constexpr int64_t kStretch = 28;

  /// Where a byte's sum lies, as x86 interleaves within each 16 bytes.
  static int64_t place_of(int64_t byte, int64_t lanes, LevelOrder order) {
    if (order == LevelOrder::kPixels) return byte;
    return order == LevelOrder::kGroups ? byte % 4 * lanes + byte / 4
                                        : byte / 4 % 4 * lanes + byte / 16 * 4 + byte % 4;
  }

  /// The fours of weights in a column of a filter.
  static int64_t quads(const Window& window, int64_t group_width) {
    return ceil_div(window.y.kernel * group_width, 4);
  }

  Window window;
  int64_t channels;
  int64_t pixels;
  int64_t group_width;
  StoredRows<const float> input;
  StoredRows<float> output;
  int zero;
  /// In the order of the sums, and unless results wait, in their steps.
  const float* steps;
  const float* bias;
  /// The weights' sums, and then for each column of the kernel, its quads.
  const int32_t* weights;
  float low;
  float high;
  int result_zero;
  int32_t* interleaved;
  Waiting* waiting;
};

}  // namespace smalti::kernels
#endif

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

using enum LevelOrder;

#ifdef SMALTI_VNNI
/// A number for each of a block's channels, in the order of the sums.
using Pixel = std::array<Ints, 4>;

/// Each lane gets one channel's levels in four rows.
HWY_INLINE Pixel interleave(Bytes a, Bytes b, Bytes c, Bytes d) {
  const auto words = [](Bytes x) HWY_ATTR { return hn::BitCast(kWords, x); };
  const auto ints = [](Words x) HWY_ATTR { return hn::BitCast(kInts, x); };
  const Words low[] = {words(hn::InterleaveLower(kBytes, a, b)),
                       words(hn::InterleaveLower(kBytes, c, d))};
  const Words high[] = {words(hn::InterleaveUpper(kBytes, a, b)),
                        words(hn::InterleaveUpper(kBytes, c, d))};
  return {ints(hn::InterleaveLower(kWords, low[0], low[1])),
          ints(hn::InterleaveUpper(kWords, low[0], low[1])),
          ints(hn::InterleaveLower(kWords, high[0], high[1])),
          ints(hn::InterleaveUpper(kWords, high[0], high[1]))};
}

HWY_INLINE void multiply_add(Pixel& sums, const Pixel& levels, const Pixel& weights) {
  SMALTI_UNROLL
  for (int j = 0; j < 4; ++j) {
    auto sum = sums[j].raw;
    SMALTI_VNNI("vpdpbusd", sum, levels[j].raw, weights[j].raw);
    sums[j].raw = sum;
  }
}

HWY_INLINE Pixel load_pixel(const int32_t* from) {
  return {hn::LoadU(kInts, from), hn::LoadU(kInts, from + kLanes),
          hn::LoadU(kInts, from + 2 * kLanes), hn::LoadU(kInts, from + 3 * kLanes)};
}

HWY_INLINE void store_pixel(const Pixel& pixel, int32_t* to) {
  SMALTI_UNROLL
  for (int j = 0; j < 4; ++j) hn::StoreU(pixel[j], kInts, to + j * kLanes);
}

template <LevelOrder kOrder>
int64_t pixels_of(const LevelBlock& block) {
  return kOrder == kPixels ? block.pixels : 1;
}

/// They are counted from the grid's zero.
template <LevelOrder kOrder>
HWY_INLINE void store_levels(const LevelBlock& block, Ints a, Ints b, Ints c, Ints d,
                             std::byte* to) {
  const Words zero = hn::Set(kWords, static_cast<int16_t>(block.result_zero));
  alignas(16) static constexpr uint8_t kTransposed[] = {0, 4, 8,  12, 1, 5, 9,  13,
                                                        2, 6, 10, 14, 3, 7, 11, 15};
  const Bytes levels =
      kOrder == kPixels ? narrow_to_bytes(a, b, c, d, zero) : narrow_in_blocks(a, b, c, d, zero);
  store_bytes(kOrder == kGroups ? hn::TableLookupBytes(levels, hn::LoadDup128(kBytes, kTransposed))
                                : levels,
              to, block.channels * pixels_of<kOrder>(block));
}

template <LevelOrder kOrder, bool kWaits>
HWY_INLINE void finish_sums(const LevelBlock& block, const Pixel& sums, std::byte* to) {
  const auto result = [&](Ints sum, int j) HWY_ATTR {
    return hn::MulAdd(hn::ConvertTo(kFloats, sum), load(block.steps + j * kLanes),
                      load(block.bias + j * kLanes));
  };
  if (kWaits) {
    Waiting* waiting = block.waiting;
    float* floats = waiting->floats + waiting->count * 4 * kLanes;
    waiting->places[waiting->count++] = to;
    SMALTI_UNROLL
    for (int j = 0; j < 4; ++j) store(result(sums[j], j), floats + j * kLanes);
    return;
  }
  const auto level = [&](Ints sum, int j) HWY_ATTR {
    const Vec y = result(sum, j);
    return nearest(
        at_most(splat(block.high), block.low == -kInfinity ? y : at_least(splat(block.low), y)));
  };
  store_levels<kOrder>(block, level(sums[0], 0), level(sums[1], 1), level(sums[2], 2),
                       level(sums[3], 3), to);
}

template <LevelOrder kOrder>
HWY_INLINE void finish_waiting(const LevelBlock& block) {
  const Activation activation = block.waiting->activation;
  const Rows<float> floats = {block.waiting->floats, 4 * kLanes};
  const int64_t count = std::exchange(block.waiting->count, 0);
  if (const Activation start = activation.start(); !start.is_identity())
    activate(start, floats, floats, count, 4 * kLanes);
  const Rounding rounded(activation.after);
  for (int64_t i = 0; i < count; ++i) {
    const auto level = [&](int j) HWY_ATTR {
      const Vec x = load(floats.row(i) + j * kLanes);
      return nearest(rounded.in_steps(
          activation.factors == nullptr
              ? x
              : with_factor(activation, x, load(activation.factors + j * kLanes))));
    };
    store_levels<kOrder>(block, level(0), level(1), level(2), level(3), block.waiting->places[i]);
  }
}

/// The rows of the image that lie under kRows of the kernel's.
template <int kRows>
class Lines {
 public:
  HWY_INLINE Lines(const LevelBlock& block, int64_t image, int64_t out_y, int64_t first_tap)
      : block_(block) {
    const auto& [y, x] = block.window;
    SMALTI_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const int64_t in_y = y.position(out_y, first_tap + i);
      const bool is_read = in_y >= 0 && in_y < y.input && first_tap + i < y.kernel;
      starts_[i] = is_read ? block.input.row((image * y.input + in_y) * x.input) : nullptr;
    }
  }

  HWY_INLINE Bytes at(int row, int64_t x) const {
    const bool is_inside = static_cast<uint64_t>(x) < static_cast<uint64_t>(block_.window.x.input);
    return HWY_LIKELY(is_inside && starts_[row] != nullptr)
               ? load_bytes(starts_[row] + x * block_.input.stride, block_.channels)
               : hn::Set(kBytes, static_cast<uint8_t>(block_.zero));
  }

  /// A spare row's weights are zero.
  HWY_INLINE Pixel column(int64_t x) const {
    return interleave(at(0, x), at(1, x), at(2, x), at(kRows - 1, x));
  }

  /// Interleaves the columns of dense lines in their own order, and may write a vector beyond them.
  HWY_INLINE void interleave_span(Range span, int32_t* into) const {
    const Ints lane = hn::Iota(kInts, 0);
    const auto order = hn::IndicesFromVec(
        kInts, (lane & hn::Set(kInts, 3)) * hn::Set(kInts, kLanes / 4) + hn::ShiftRight<2>(lane));
    const Bytes zero = hn::Set(kBytes, static_cast<uint8_t>(block_.zero));
    const auto pad = [&](int64_t begin, int64_t end) HWY_ATTR {
      for (int64_t at = begin; at < end; at += kLanes)
        hn::StoreU(hn::BitCast(kInts, zero), kInts, into + at);
    };
    const int64_t first = span.begin * block_.channels, size = span.size() * block_.channels;
    const int64_t begin = std::clamp<int64_t>(-first, 0, size);
    const int64_t end = std::clamp(block_.window.x.input * block_.channels - first, begin, size);
    pad(0, begin);
    for_each_vector<kVectorBytes>(end - begin, [&](int64_t at, int64_t count) HWY_ATTR {
      const auto row = [&](int i) HWY_ATTR {
        if (starts_[i] == nullptr) return zero;
        const Ints fours = hn::BitCast(kInts, load_bytes(starts_[i] + (first + begin + at), count));
        return hn::BitCast(kBytes, hn::TableLookupLanes(fours, order));
      };
      store_pixel(interleave(row(0), row(1), row(2), row(3)), into + begin + at);
    });
    pad(end, size);
  }

 private:
  const LevelBlock& block_;
  const std::byte* starts_[kRows];
};

/// A 3x3 kernel and the columns under it fit in registers.
template <int kStride, bool kWaits>
HWY_INLINE void slide_3x3(const LevelBlock& block, const Pixel& start, const Lines<3>& lines,
                          std::byte* to) {
  const Pixel weights[] = {load_pixel(block.weights + 4 * kLanes),
                           load_pixel(block.weights + 8 * kLanes),
                           load_pixel(block.weights + 12 * kLanes)};
  int64_t x = -block.window.x.pad_before;
  Pixel left = lines.column(x);
  Pixel middle = lines.column(x + 1);
  for (int64_t out = 0; out < block.window.x.output; ++out, x += kStride) {
    Pixel sums = start;
    multiply_add(sums, left, weights[0]);
    multiply_add(sums, middle, weights[1]);
    const Pixel right = lines.column(x + 2);
    multiply_add(sums, right, weights[2]);
    finish_sums<kChannels, kWaits>(block, sums, to + out * block.output.stride);
    left = kStride == 1 ? middle : right;
    middle = kStride == 1 ? right : lines.column(x + 3);
  }
}

/// How many numbers lie between the interleaved columns, and between the quads of one.
struct Apart {
  int64_t columns;
  int64_t quads;
};

/// Neighbouring vectors of outputs, from `first` of the interleaved columns on.
template <int kCount, LevelOrder kOrder, bool kWaits>
HWY_NOINLINE HWY_FLATTEN void sum_vectors(const LevelBlock& block, const Pixel& start, Apart apart,
                                          const int32_t* first, std::byte* to) {
  const WindowAxis& x = block.window.x;
  const int64_t end = LevelBlock::quads(block.window, block.group_width) * apart.quads;
  const int64_t pixels = pixels_of<kOrder>(block), next = pixels * x.stride * apart.columns;
  Pixel sums[kCount];
  SMALTI_UNROLL
  for (int i = 0; i < kCount; ++i) sums[i] = start;
  const int32_t* weights = block.weights + 4 * kLanes;
  for (int64_t tap = 0; tap < x.kernel; ++tap, first += x.dilation * apart.columns) {
    for (int64_t at = 0; at < end; at += apart.quads, weights += 4 * kLanes) {
      SMALTI_UNROLL
      for (int i = 0; i < kCount; ++i) {
        const int32_t* from = first + i * next + at;
        const Ints shared = hn::LoadU(kInts, from);
        multiply_add(sums[i],
                     kOrder == kGroups ? Pixel{shared, shared, shared, shared} : load_pixel(from),
                     load_pixel(weights));
      }
    }
  }
  SMALTI_UNROLL
  for (int i = 0; i < kCount; ++i)
    finish_sums<kOrder, kWaits>(block, sums[i], to + i * pixels * block.output.stride);
}

template <LevelOrder kOrder>
HWY_INLINE Apart interleave_columns(const LevelBlock& block, int64_t image, int64_t out_y,
                                    Range span) {
  constexpr int64_t kQuad = kOrder == kGroups ? kLanes : 4 * kLanes;
  const Apart apart =
      kOrder == kPixels
          ? Apart{block.channels, round_up(span.size() * block.channels, kQuad) + kQuad}
          : Apart{LevelBlock::quads(block.window, block.group_width) * kQuad, kQuad};
  for (int64_t row = 0; row < block.window.y.kernel; row += kOrder == kGroups ? 1 : 4) {
    const Lines<kOrder == kGroups ? 1 : 4> lines(block, image, out_y, row);
    int32_t* into = block.interleaved + row * block.group_width / 4 * apart.quads;
    if constexpr (kOrder == kPixels) {
      lines.interleave_span(span, into);
    } else {
      for (int64_t at = span.begin; at < span.end; ++at, into += apart.columns) {
        if constexpr (kOrder == kGroups) {
          const Ints own = hn::BitCast(kInts, lines.at(0, at));
          hn::Store(own, kInts, into);
          if (block.group_width == 8) hn::Store(hn::Reverse2(kInts, own), kInts, into + kLanes);
        } else {
          store_pixel(lines.column(at), into);
        }
      }
    }
  }
  return apart;
}

/// Any other kernel's columns are interleaved into memory, a stretch at a time.
template <LevelOrder kOrder, bool kWaits>
HWY_INLINE void sum_line(const LevelBlock& block, const Pixel& start, int64_t image, int64_t out_y,
                         std::byte* to) {
  constexpr int kMost = kRegisters / 8;
  const WindowAxis& x = block.window.x;
  const int64_t pixels = pixels_of<kOrder>(block);
  const int64_t stretch = LevelBlock::kStretch * pixels, most = kMost * pixels;
  // The last few pixels overlap those before.
  for (int64_t done = 0; done < x.output; done += stretch) {
    const int64_t first = std::min(done, x.output - pixels);
    const int64_t count = std::min(stretch, x.output - first);
    const Apart apart = interleave_columns<kOrder>(
        block, image, out_y,
        {x.position(first, 0), x.position(first + count - 1, x.kernel - 1) + 1});
    const auto sum = [&](auto vectors, int64_t step) HWY_ATTR {
      for (int64_t next = 0; next < count; next += step) {
        const int64_t out = std::min(next, count - step);
        sum_vectors<vectors, kOrder, kWaits>(block, start, apart,
                                             block.interleaved + out * x.stride * apart.columns,
                                             to + (first + out) * block.output.stride);
      }
    };
    count >= most ? sum(std::integral_constant<int, kMost>(), most)
                  : sum(std::integral_constant<int, 1>(), pixels);
  }
}
#endif

template <LevelOrder kOrder, bool kWaits>
HWY_FLATTEN void run_level_block([[maybe_unused]] const LevelBlock& given,
                                 [[maybe_unused]] Range rows) {
#ifdef SMALTI_VNNI
  LevelBlock block = given;
  if (kOrder != kGroups) block.group_width = 1;
  const auto& [y, x] = block.window;
  const bool is_3x3 = y.kernel == 3 && x.kernel == 3 && x.dilation == 1 && x.stride <= 2;
  Pixel start = load_pixel(block.weights);
  SMALTI_UNROLL
  for (int j = 0; j < 4; ++j) start[j] *= hn::Set(kInts, -block.zero);
  for (int64_t row = rows.begin, image = row / y.output, out_y = row % y.output; row < rows.end;
       ++row) {
    std::byte* to = block.output.row(row * x.output);
    if (kOrder != kChannels || !is_3x3) {
      sum_line<kOrder, kWaits>(block, start, image, out_y, to);
    } else if (x.stride == 1) {
      slide_3x3<1, kWaits>(block, start, {block, image, out_y, 0}, to);
    } else {
      slide_3x3<2, kWaits>(block, start, {block, image, out_y, 0}, to);
    }
    if (kWaits) finish_waiting<kOrder>(block);
    if (++out_y == y.output) out_y = 0, ++image;
  }
#endif
}

template <bool kWaits>
constexpr std::array kBlockRunners = {run_level_block<kChannels, kWaits>,
                                      run_level_block<kGroups, kWaits>,
                                      run_level_block<kPixels, kWaits>};

auto level_block_runner(LevelOrder order, bool waits) {
  return (waits ? kBlockRunners<true> : kBlockRunners<false>)[static_cast<size_t>(order)];
}

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

bool LevelDepthwise::can_run(WeightKind weights, int64_t group_width) {
  return weights <= WeightKind::kBytes &&
         (group_width == 1 || group_width == 4 || group_width == 8) &&
         std::ranges::count(all_tiles(), "vnni", &Tile::name) > 0;
}

int64_t LevelDepthwise::packed_rows() const {
  return 2 + window_.x.kernel * LevelBlock::quads(window_, group_width_);
}

int64_t LevelDepthwise::blocks() const { return ceil_div(channels_, 4 * lanes()); }

Range LevelDepthwise::channels_of(int64_t block) const {
  const int64_t width = 4 * lanes(), end = std::min((block + 1) * width, channels_);
  return {std::max<int64_t>(end - width, 0), end};
}

bool LevelDepthwise::is_thin() const {
  // AVX2 loads part of a vector quickly only in fours.
  const bool loads_slowly = lanes() < 16 && channels_ % 4 != 0;
  return group_width_ == 1 && channels_ <= (loads_slowly ? 4 : 2) * lanes();
}

int64_t LevelDepthwise::packed_size() const {
  return (is_thin() ? 2 : blocks()) * 4 * lanes() * packed_rows();
}

void LevelDepthwise::pack(const float* filters, const float* scale, float* packed) const {
  using enum LevelOrder;
  const int64_t width = 4 * lanes(), quads = LevelBlock::quads(window_, group_width_);
  const auto pack_filter = [&](int64_t filter, int64_t block, int64_t byte, LevelOrder order) {
    const float* from = filters + filter * group_width_ * window_.taps();
    float* to = packed + block * width * packed_rows() + LevelBlock::place_of(byte, lanes(), order);
    to[0] = scale[filter];
    int32_t total = 0;
    for (int64_t channel = 0; channel < group_width_; ++channel) {
      for (int64_t tap = 0; tap < window_.taps(); ++tap, ++from) {
        // A filter reads the four channels in its own lane first.
        const int64_t in_column =
            tap / window_.x.kernel * group_width_ + (channel ^ (filter % group_width_ & 4));
        float* four = to + (2 + tap % window_.x.kernel * quads + in_column / 4) * width;
        total += reinterpret_cast<signed char*>(four)[in_column % 4] =
            static_cast<signed char>(*from);
      }
    }
    std::memcpy(to + width, &total, sizeof total);
  };
  std::fill_n(packed, packed_size(), 0.0F);
  for (int64_t block = 0; block < blocks(); ++block) {
    const Range own = channels_of(block);
    for (int64_t byte = 0; byte < own.size(); ++byte)
      pack_filter(own.begin + byte, block, byte, group_width_ > 1 ? kGroups : kChannels);
  }
  // All plans share these weights, so thin pixels get a second block whatever the window is.
  for (int64_t byte = 0; is_thin() && byte < width; ++byte)
    pack_filter(byte % channels_, 1, byte, kPixels);
}

int64_t LevelDepthwise::most_waiting() const {
  // The last few vectors of each stretch may overlap.
  return window_.x.output + 3 * ceil_div(window_.x.output, LevelBlock::kStretch);
}

size_t LevelDepthwise::scratch_bytes() const {
  const WindowAxis& x = window_.x;
  const int64_t columns =
      (std::min(LevelBlock::kStretch, x.output) - 1) * x.stride + (x.kernel - 1) * x.dilation + 2;
  const int64_t rows = 3 + most_waiting() + columns * LevelBlock::quads(window_, group_width_);
  return kCacheLine + most_waiting() * sizeof(void*) + rows * 4 * lanes() * sizeof(float);
}

void LevelDepthwise::run(StoredRows<const float> input, const float* packed,
                         const Epilogue& epilogue, StoredRows<float> output, Range rows,
                         void* scratch) const {
  using enum LevelOrder;
  const int64_t vector = lanes();
  const int64_t width = 4 * vector;
  const Activation& activation = epilogue.activation;
  const Grid grid = activation.after;
  const bool waits = !activation.rest().is_identity();
  const float unit = waits ? 1 : 1 / grid.step;
  const auto in_steps = [&](float bound) {
    return std::clamp(bound * unit, -grid.zero, 255 - grid.zero);
  };
  const float low = in_steps(activation.low());
  auto* places = static_cast<std::byte**>(scratch);
  scratch = static_cast<void*>(places + most_waiting());
  size_t room = kCacheLine;
  auto* steps = static_cast<float*>(std::align(kCacheLine, 0, scratch, room));
  float *bias = steps + width, *factors = bias + width;
  Waiting waiting = {activation, factors + width, places};
  if (activation.factors != nullptr) waiting.activation.factors = factors;
  const bool is_abreast =
      is_thin() && window_.x.stride == 1 && input.stride == channels_ && output.stride == channels_;
  const int64_t pixels = is_abreast ? std::min(width / channels_, window_.x.output) : 1;
  const LevelOrder order = is_abreast ? kPixels : group_width_ > 1 ? kGroups : kChannels;
  if (is_abreast) packed += width * packed_rows();
  std::array<uint8_t, 64> places_of_sums;
  for (int64_t i = 0; i < width; ++i) places_of_sums[i] = LevelBlock::place_of(i, vector, order);
  std::fill_n(bias, width, 0.0F);
  const auto run_block = SMALTI_DISPATCH(level_block_runner)(order, waits);
  for (int64_t block = 0; block < blocks(); ++block, packed += width * packed_rows()) {
    const int64_t first = channels_of(block).begin, count = channels_of(block).size();
    const auto in_order = [&](const float* numbers, float scale, float* to) {
      for (int64_t i = 0, channel = 0; i < width;
           ++i, channel = channel + 1 == count ? 0 : channel + 1)
        to[places_of_sums[i]] = numbers[first + channel] * scale;
    };
    for (int64_t i = 0; i < width; ++i) steps[i] = packed[i] * (input_.step * unit);
    if (epilogue.bias != nullptr) in_order(epilogue.bias, unit, bias);
    if (activation.factors != nullptr) in_order(activation.factors, 1, factors);
    run_block(
        {window_, count, pixels, group_width_, input.from(0, first), output.from(0, first),
         static_cast<int>(input_.zero), steps, bias,
         reinterpret_cast<const int32_t*>(packed + width), low == -grid.zero ? -kInfinity : low,
         in_steps(activation.high()), static_cast<int>(grid.zero),
         reinterpret_cast<int32_t*>(waiting.floats + most_waiting() * width), &waiting},
        rows);
  }
}

}  // namespace smalti::kernels
#endif
