#include "kernels/low_precision/level_depthwise.h"

#include <memory>

#include "base/os/memory.h"
#include "kernels/low_precision/tiles.h"
#include "kernels/panels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/low_precision/level_depthwise.cc"
#include <hwy/foreach_target.h>

#include "kernels/low_precision/stored-inl.h"

#ifndef SMALTI_KERNELS_LEVEL_BLOCK
#define SMALTI_KERNELS_LEVEL_BLOCK
namespace smalti::kernels {

/// The channels that fill a vector of bytes, and so four of sums.
struct LevelBlock {
  /// The outputs of a line whose inputs are interleaved together, so that those stay in L1.
  static constexpr int64_t kStretch = 28;

  /// Where a channel's sum lies, as x86 interleaves within each 16 bytes.
  static int64_t place_of(int64_t channel, int64_t lanes) {
    return channel / 4 % 4 * lanes + channel / 16 * 4 + channel % 4;
  }

  Window window;
  int64_t channels;
  StoredRows<const float> input;
  StoredRows<float> output;
  int zero;
  /// In steps of the result, and in the order of the sums.
  const float* steps;
  const float* bias;
  /// The weights' sums, and then for each column of the kernel, each four of its rows.
  const int32_t* weights;
  float low;
  float high;
  int result_zero;
  int32_t* interleaved;
};

}  // namespace smalti::kernels
#endif

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

#ifdef SMALTI_VNNI
/// The rows under four taps, in input columns `span`. Each column takes `apart` numbers.
HWY_INLINE void interleave_rows(const LevelBlock& block, int64_t image, int64_t out_y,
                                int64_t first_tap, Range span, int32_t* to, int64_t apart) {
  const auto& [y, x] = block.window;
  const Bytes padding = hn::Set(kBytes, static_cast<uint8_t>(block.zero));
  const int64_t channels = block.channels;
  const int64_t stride = block.input.stride;
  const std::byte* lines[4];
  for (int64_t i = 0; i < 4; ++i) {
    const int64_t in_y = y.position(out_y, first_tap + i);
    const bool is_read = in_y >= 0 && in_y < y.input && first_tap + i < y.kernel;
    lines[i] = is_read ? block.input.row((image * y.input + in_y) * x.input) : nullptr;
  }
  for (int64_t column = span.begin; column < span.end; ++column, to += apart) {
    Bytes in[4] = {padding, padding, padding, padding};
    SMALTI_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (lines[i] != nullptr && static_cast<uint64_t>(column) < static_cast<uint64_t>(x.input))
        in[i] = load_bytes(lines[i] + column * stride, channels);
    }
    const Words pairs[2][2] = {{hn::BitCast(kWords, hn::InterleaveLower(kBytes, in[0], in[1])),
                                hn::BitCast(kWords, hn::InterleaveLower(kBytes, in[2], in[3]))},
                               {hn::BitCast(kWords, hn::InterleaveUpper(kBytes, in[0], in[1])),
                                hn::BitCast(kWords, hn::InterleaveUpper(kBytes, in[2], in[3]))}};
    SMALTI_UNROLL
    for (int half = 0; half < 2; ++half) {
      const auto [upper_rows, lower_rows] = pairs[half];
      hn::Store(hn::BitCast(kInts, hn::InterleaveLower(kWords, upper_rows, lower_rows)), kInts,
                to + 2 * half * kLanes);
      hn::Store(hn::BitCast(kInts, hn::InterleaveUpper(kWords, upper_rows, lower_rows)), kInts,
                to + (2 * half + 1) * kLanes);
    }
  }
}

/// Neighbouring outputs, from `first` of the interleaved columns on.
template <int kPixels>
HWY_INLINE void sum_pixels(const LevelBlock& block, const Ints (&start)[4], int64_t quads,
                           const int32_t* first, std::byte* to) {
  const WindowAxis& x = block.window.x;
  const int64_t apart = quads * 4 * kLanes;
  decltype(Ints::raw) sums[kPixels][4];
  SMALTI_UNROLL
  for (int at = 0; at < 4 * kPixels; ++at) sums[at / 4][at % 4] = start[at % 4].raw;
  const int32_t* weights = block.weights + 4 * kLanes;
  for (int64_t tap = 0; tap < x.kernel; ++tap, first += x.dilation * apart) {
    for (int64_t at = 0; at < apart; at += 4 * kLanes, weights += 4 * kLanes) {
      SMALTI_UNROLL
      for (int j = 0; j < 4; ++j) {
        const Ints four = hn::Load(kInts, weights + j * kLanes);
        SMALTI_UNROLL
        for (int i = 0; i < kPixels; ++i)
          SMALTI_VNNI("vpdpbusd", sums[i][j],
                      hn::Load(kInts, first + i * x.stride * apart + at + j * kLanes).raw,
                      four.raw);
      }
    }
  }
  SMALTI_UNROLL
  for (int i = 0; i < kPixels; ++i) {
    Ints levels[4];
    SMALTI_UNROLL
    for (int j = 0; j < 4; ++j) {
      const Vec y = hn::MulAdd(hn::ConvertTo(kFloats, Ints{sums[i][j]}),
                               load(block.steps + j * kLanes), load(block.bias + j * kLanes));
      levels[j] = nearest(
          at_most(splat(block.high), block.low == -kInfinity ? y : at_least(splat(block.low), y)));
    }
    store_bytes(narrow_in_blocks(levels[0], levels[1], levels[2], levels[3],
                                 hn::Set(kWords, static_cast<int16_t>(block.result_zero))),
                to + i * block.output.stride, block.channels);
  }
}
#endif

HWY_FLATTEN void run_level_block([[maybe_unused]] const LevelBlock& given,
                                 [[maybe_unused]] Range rows) {
#ifdef SMALTI_VNNI
  constexpr int kPixels = kRegisters / 8;
  const LevelBlock block = given;
  const auto& y = block.window.y;
  const auto& x = block.window.x;
  const int64_t quads = ceil_div(y.kernel, 4);
  const int64_t apart = quads * 4 * kLanes;
  Ints start[4];
  for (int j = 0; j < 4; ++j)
    start[j] = hn::Load(kInts, block.weights + j * kLanes) * hn::Set(kInts, -block.zero);
  for (int64_t row = rows.begin, image = row / y.output, out_y = row % y.output; row < rows.end;
       ++row) {
    for (int64_t first = 0; first < x.output; first += LevelBlock::kStretch) {
      const int64_t count = std::min(LevelBlock::kStretch, x.output - first);
      const Range span = {x.position(first, 0), x.position(first + count - 1, x.kernel - 1) + 1};
      for (int64_t quad = 0; quad < quads; ++quad)
        interleave_rows(block, image, out_y, 4 * quad, span, block.interleaved + quad * 4 * kLanes,
                        apart);
      const auto sum = [&](auto pixels, int64_t out) HWY_ATTR {
        sum_pixels<pixels>(block, start, quads, block.interleaved + out * x.stride * apart,
                           block.output.row(row * x.output + first + out));
      };
      // The last few overlap those before.
      for (int64_t out = 0; count >= kPixels && out < count; out += kPixels)
        sum(std::integral_constant<int, kPixels>(), std::min(out, count - kPixels));
      for (int64_t out = 0; count < kPixels && out < count; ++out)
        sum(std::integral_constant<int, 1>(), out);
    }
    if (++out_y == y.output) out_y = 0, ++image;
  }
#endif
}

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {
namespace {

/// Rows of a block's packed numbers: its steps, its weights' sums, and its weights.
int64_t packed_rows(const Window& window) {
  return 2 + window.x.kernel * ceil_div(window.y.kernel, 4);
}

}  // namespace

bool LevelDepthwise::can_run(WeightKind weights) {
  return weights <= WeightKind::kBytes && std::ranges::count(all_tiles(), "vnni", &Tile::name) > 0;
}

int64_t LevelDepthwise::packed_size() const {
  return round_up(channels_, 4 * lanes()) * packed_rows(window_);
}

void LevelDepthwise::pack(const float* filters, const float* scale, float* packed) const {
  const int64_t width = 4 * lanes();
  std::fill_n(packed, packed_size(), 0.0F);
  for (int64_t channel = 0; channel < channels_; ++channel) {
    float* to = packed + channel / width * width * packed_rows(window_) +
                LevelBlock::place_of(channel % width, lanes());
    to[0] = scale[channel];
    int32_t total = 0;
    for (int64_t row = 0; row < window_.y.kernel; ++row) {
      for (int64_t column = 0; column < window_.x.kernel; ++column, ++filters) {
        float* four = to + (2 + column * ceil_div(window_.y.kernel, 4) + row / 4) * width;
        total += reinterpret_cast<signed char*>(four)[row % 4] = static_cast<signed char>(*filters);
      }
    }
    std::memcpy(to + width, &total, sizeof total);
  }
}

size_t LevelDepthwise::scratch_bytes() const {
  const WindowAxis& x = window_.x;
  const int64_t columns =
      (std::min(LevelBlock::kStretch, x.output) - 1) * x.stride + (x.kernel - 1) * x.dilation + 1;
  return kCacheLine + (2 + columns * ceil_div(window_.y.kernel, 4)) * 4 * lanes() * sizeof(float);
}

void LevelDepthwise::run(StoredRows<const float> input, const float* packed,
                         const Epilogue& epilogue, StoredRows<float> output, Range rows,
                         void* scratch) const {
  const int64_t vector = lanes();
  const int64_t width = 4 * vector;
  const Grid grid = epilogue.activation.after;
  const float unit = 1 / grid.step;
  const auto in_steps = [&](float bound) {
    return std::clamp(bound * unit, -grid.zero, 255 - grid.zero);
  };
  const float low = in_steps(epilogue.activation.low());
  size_t room = kCacheLine;
  auto* steps = static_cast<float*>(std::align(kCacheLine, 0, scratch, room));
  float* bias = steps + width;
  for (int64_t first = 0; first < channels_;
       first += width, packed += width * packed_rows(window_)) {
    const int64_t count = std::min(width, channels_ - first);
    for (int64_t i = 0; i < width; ++i) {
      steps[i] = packed[i] * (input_.step * unit);
      bias[LevelBlock::place_of(i, vector)] =
          epilogue.bias != nullptr && i < count ? epilogue.bias[first + i] * unit : 0;
    }
    SMALTI_DISPATCH(run_level_block)
    ({window_, count, input.from(0, first), output.from(0, first), static_cast<int>(input_.zero),
      steps, bias, reinterpret_cast<const int32_t*>(packed + width),
      low == -grid.zero ? -kInfinity : low, in_steps(epilogue.activation.high()),
      static_cast<int>(grid.zero), reinterpret_cast<int32_t*>(bias + width)},
     rows);
  }
}

}  // namespace smalti::kernels
#endif
