#include "kernels/conv/depthwise.h"

#include <bit>
#include <cstring>
#include <utility>

#include "kernels/panels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/conv/depthwise.cc"
#include <hwy/foreach_target.h>

#include "kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

/// One output row, with the taps of the kernel's rows that lie inside the image.
struct Line {
  WindowAxis x;
  int64_t channels;
  int64_t group_width;
  Rows<const float> input;
  /// In floats from there: the first input row, the distance to the next, and where they wrap
  /// around.
  int64_t first_offset;
  int64_t row_step;
  int64_t ring_size;
  int64_t kernel_rows;
  /// The first vector's weights for the first of those rows, and the distance to the next turn's.
  const float* weights;
  int64_t weight_step;
  const float* bias;
  Rows<const float> residual;
  float low;
  float high;
  const float* slopes;
  const Rounding* rounded;
  const Rounding* sums_rounded;
  /// Whether `rounded` clips nothing that `sums_rounded` gives, as is usual before a Concat.
  bool stays_in_range;
  Rows<float> output;

  HWY_INLINE int64_t next_row(int64_t offset) const {
    return offset + row_step < ring_size ? offset + row_step : offset + row_step - ring_size;
  }
  HWY_INLINE Vec start(int64_t channel) const { return bias ? load(bias + channel) : splat(0); }
};

template <int kPixels>
HWY_INLINE void finish(const Line& line, Vec (&sums)[kPixels], int64_t out, int64_t channel) {
  const auto round = [&](Rounding rounded) HWY_ATTR {
    SMALTI_UNROLL
    for (int i = 0; i < kPixels; ++i) sums[i] = rounded(sums[i]);
  };
  if (line.sums_rounded != nullptr) round(*line.sums_rounded);
  if (line.residual.data != nullptr) {
    SMALTI_UNROLL
    for (int i = 0; i < kPixels; ++i) sums[i] += load(line.residual.row(out + i) + channel);
  }
  if (line.slopes != nullptr) {
    SMALTI_UNROLL
    for (int i = 0; i < kPixels; ++i) sums[i] = leaky_relu(sums[i], load(line.slopes + channel));
  }
  if (line.stays_in_range) {
    const Rounding rounded = *line.rounded;
    SMALTI_UNROLL
    for (int i = 0; i < kPixels; ++i) sums[i] = rounded.unclipped(sums[i]);
  } else if (line.rounded != nullptr) {
    round(*line.rounded);
  } else {
    SMALTI_UNROLL
    for (int i = 0; i < kPixels; ++i) sums[i] = clamp(sums[i], splat(line.low), splat(line.high));
  }
  SMALTI_UNROLL
  for (int i = 0; i < kPixels; ++i) store(sums[i], line.output.row(out + i) + channel);
}

/// Computes all channels of some pixels. add_row(sums, input, weights) does a row of the kernel.
template <int kPixels, class AddRow>
HWY_INLINE void sum_rows(const Line& line, int64_t out, int64_t kernel, AddRow add_row) {
  const float* weights = line.weights;
  for (int64_t vector = 0; vector * kLanes < line.channels; ++vector) {
    const int64_t channel = overlapping_start(vector, line.channels);
    Vec sums[kPixels];
    SMALTI_UNROLL
    for (int i = 0; i < kPixels; ++i) sums[i] = line.start(channel);
    int64_t turn = 0;
    do {
      for (int64_t row = 0, offset = line.first_offset; row < line.kernel_rows;
           ++row, offset = line.next_row(offset))
        add_row(sums, line.input.data + offset + channel, weights + row * kernel * kLanes);
      weights += line.weight_step;
      if (line.group_width == 1) break;
      const Ints lane = hn::Iota(kInts, 0), last = hn::Set(kInts, line.group_width - 1);
      const auto next =
          hn::IndicesFromVec(kFloats, hn::AndNot(last, lane) | ((lane + hn::Set(kInts, 1)) & last));
      SMALTI_UNROLL
      for (int i = 0; i < kPixels; ++i) sums[i] = hn::TableLookupLanes(sums[i], next);
    } while (++turn < line.group_width);
    finish(line, sums, out, channel);
  }
}

/// Neighbouring pixels of any window, with a load for each product.
template <int kPixels>
HWY_NOINLINE HWY_FLATTEN void run_any_pixels(const Line& shared, int64_t out) {
  const Line line = shared;
  const WindowAxis& x = line.x;
  const Range of_first = x.taps_inside(out), of_last = x.taps_inside(out + kPixels - 1);
  sum_rows<kPixels>(
      line, out, x.kernel, [&](Vec* sums, const float* row, const float* weights) HWY_ATTR {
        const Rows<const float> input = {row, line.input.stride};
        for (int64_t tap = of_last.begin; tap < of_first.end; ++tap) {
          const Vec weight = load(weights + tap * kLanes);
          if (tap >= of_first.begin && tap < of_last.end) {
            SMALTI_UNROLL
            for (int i = 0; i < kPixels; ++i)
              sums[i] = hn::MulAdd(load(input.row(x.position(out + i, tap))), weight, sums[i]);
            continue;
          }
          SMALTI_UNROLL
          for (int i = 0; i < kPixels; ++i) {
            const int64_t at = x.position(out + i, tap);
            if (at >= 0 && at < x.input) sums[i] = hn::MulAdd(load(input.row(at)), weight, sums[i]);
          }
        }
      });
}

/// Neighbouring pixels at once, so that each input is loaded once for all the taps that use it.
template <int kKernel, int kStride, int kPixels>
HWY_FLATTEN void run_pixels(const Line& shared, int64_t out) {
  constexpr int kSpan = (kPixels - 1) * kStride + kKernel;
  constexpr int kMargin = kKernel / 2;  // only these many inputs at each end may be padding
  const Line line = shared;
  const int64_t first = line.x.position(out, 0);
  const Range inside = {-first, line.x.input - first};
  if (inside.begin > kMargin || inside.end < kSpan - kMargin) {
    for (int i = 0; i < kPixels; ++i) run_any_pixels<1>(shared, out + i);
    return;
  }
  sum_rows<kPixels>(line, out, kKernel,
                    [&](Vec* sums, const float* row, const float* weights) HWY_ATTR {
                      Vec taps[kKernel];
                      SMALTI_UNROLL
                      for (int tap = 0; tap < kKernel; ++tap)
                        taps[tap] = load(weights + tap * kLanes);
                      SMALTI_UNROLL
                      for (int j = 0; j < kSpan; ++j) {
                        if (j < kMargin && j < inside.begin) continue;
                        if (j >= kSpan - kMargin && j >= inside.end) continue;
                        const Vec value = load(row + (first + j) * line.input.stride);
                        SMALTI_UNROLL
                        for (int i = 0; i < kPixels; ++i) {
                          const int tap = j - i * kStride;
                          if (tap >= 0 && tap < kKernel)
                            sums[i] = hn::MulAdd(value, taps[tap], sums[i]);
                        }
                      }
                    });
}

void run_any_line(const Line& line) {
  const int64_t width = line.x.output;
  for (int64_t out = 0; out < width; out += width < 7 ? 1 : 7)
    width < 7 ? run_any_pixels<1>(line, out) : run_any_pixels<7>(line, std::min(out, width - 7));
}

/// For at least 4 outputs. The last run overlaps the one before.
template <int kKernel, int kStride>
void run_line(const Line& line) {
  // A large filter's weights are loaded for each run, so those are as long as registers allow.
  constexpr int kMost = kRegisters == 32 ? 14 : 7;
  const bool is_large = kKernel > 3 || line.group_width > 1;
  const int64_t width = line.x.output;
  for (int64_t out = 0; out < width;) {
    if (is_large && width - out >= kMost) {
      run_pixels<kKernel, kStride, kMost>(line, out);
      out += kMost;
    } else if (width >= 7 && width - out > 4) {
      run_pixels<kKernel, kStride, 7>(line, std::min(out, width - 7));
      out += 7;
    } else {
      run_pixels<kKernel, kStride, 4>(line, std::min(out, width - 4));
      out += 4;
    }
  }
}

using LineFunction = void (*)(const Line&);
LineFunction line_function(const WindowAxis& x);

/// With a stride of 1, outputs that are a dilation apart make a line without one.
void run_dilated_line(const Line& line) {
  const WindowAxis& x = line.x;
  for (int64_t phase = 0; phase < std::min(x.dilation, x.output); ++phase) {
    const int64_t padded = ceil_div(std::max<int64_t>(x.pad_before - phase, 0), x.dilation);
    const int64_t first = x.position(phase, padded);
    Line part = line;
    part.x = {.input = ceil_div(std::max<int64_t>(x.input - first, 0), x.dilation),
              .output = ceil_div(x.output - phase, x.dilation),
              .kernel = x.kernel,
              .pad_before = padded};
    part.input = {line.input.row(first), x.dilation * line.input.stride};
    part.residual = {line.residual.from(phase, 0).data, x.dilation * line.residual.stride};
    part.output = {line.output.row(phase), x.dilation * line.output.stride};
    line_function(part.x)(part);
  }
}

LineFunction line_function(const WindowAxis& x) {
  if (x.dilation > 1 && x.stride == 1) return &run_dilated_line;
  if (x.dilation != 1 || x.stride > 2 || x.output < 4) return &run_any_line;
  switch (x.kernel) {
    case 1: return x.stride == 1 ? &run_line<1, 1> : &run_any_line;
    case 3: return x.stride == 1 ? &run_line<3, 1> : &run_line<3, 2>;
    case 5: return x.stride == 1 ? &run_line<5, 1> : &run_line<5, 2>;
    case 7: return x.stride == 1 ? &run_line<7, 1> : &run_line<7, 2>;
    case 9: return x.stride == 1 ? &run_line<9, 1> : &run_any_line;
    case 11: return x.stride == 1 ? &run_line<11, 1> : &run_any_line;
    default: return &run_any_line;
  }
}

void depthwise(const Depthwise& convolution, Range rows) {
  const auto& [y, x] = convolution.window;
  Epilogue epilogue = convolution.epilogue;
  Activation& fused = epilogue.activation;
  // With no residual between them, two roundings can both be done in registers.
  if (epilogue.residual.data == nullptr)
    epilogue.sums = fused.function <= Function::kClip || fused.is_prelu()
                        ? std::exchange(fused.before, {})
                        : Grid();
  const float* slopes = fused.take_slopes();
  const auto run = line_function(x);
  const int64_t row_size = x.input * convolution.input.stride;
  const int64_t ring_rows = convolution.ring_rows;
  const Rounding rounded(fused.first_grid(), fused.low(), fused.high());
  const Rounding sums_rounded(epilogue.sums);
  Line line = {.x = x,
               .channels = convolution.channels,
               .group_width = convolution.group_width,
               .input = convolution.input,
               .row_step = y.dilation * row_size,
               .ring_size = ring_rows > 0 ? ring_rows * row_size : INT64_MAX,
               .weight_step = convolution.window.taps() * kLanes,
               .bias = epilogue.bias,
               .low = fused.low(),
               .high = fused.high(),
               .slopes = slopes,
               .rounded = fused.first_grid() ? &rounded : nullptr,
               .sums_rounded = epilogue.sums ? &sums_rounded : nullptr};
  line.stays_in_range = line.rounded != nullptr && epilogue.sums && slopes == nullptr &&
                        epilogue.residual.data == nullptr && rounded.spans(epilogue.sums);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const int64_t image = row / y.output;
    const int64_t out = row % y.output;
    const Range taps = y.taps_inside(out);
    line.kernel_rows = taps.size();
    if (taps.size() > 0) {
      const int64_t first = image * y.input + y.position(out, taps.begin);
      line.first_offset = (ring_rows > 0 ? first % ring_rows : first) * row_size;
    }
    line.weights = convolution.packed + taps.begin * x.kernel * kLanes;
    const int64_t pixel = (row - rows.begin) * x.output;
    line.output = convolution.output.from(pixel, 0);
    line.residual = epilogue.residual.floats().from(pixel, 0);
    run(line);
    if (const Activation rest = fused.rest(); !rest.is_identity())

      activate(rest, line.output, line.output, x.output, line.channels);
  }
}

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {
namespace {

int64_t lanes_for(int64_t channels) {
  return std::min<int64_t>(lanes(), std::bit_floor<uint64_t>(channels));
}

}  // namespace

bool suits_depthwise(int64_t channels, int64_t group_width) {
  return channels >= HWY_NAMESPACE::kLanes && lanes_for(channels) % (2 * group_width) == 0;
}

int64_t depthwise_packed_size(int64_t channels, int64_t depth) {
  return round_up(channels, lanes_for(channels)) * depth;
}

void pack_depthwise(const void* filters, const float* scale, int64_t channels, int64_t group_width,
                    int64_t taps, float* packed) {
  const int64_t width = lanes_for(channels);
  for (int64_t start = 0; start < channels; start += width) {
    for (int64_t turn = 0; turn < group_width; ++turn, packed += taps * width) {
      for (int64_t lane = 0; lane < width; ++lane) {
        const int64_t in_group = lane % group_width;
        const int64_t filter =
            std::min(start, channels - width) + lane - in_group + (lane + turn) % group_width;
        const auto* from =
            static_cast<const std::byte*>(filters) + (filter * group_width + in_group) * taps * 4;
        for (int64_t tap = 0; tap < taps; ++tap) {
          float weight;
          std::memcpy(&weight, from + 4 * tap, 4);
          packed[tap * width + lane] = scale != nullptr ? weight * scale[filter] : weight;
        }
      }
    }
  }
}

void depthwise(const Depthwise& convolution, Range rows) {
  using Kernel = decltype(&depthwise);
  const int64_t width = lanes_for(convolution.channels);
  const Kernel kernel = width == 16  ? HWY_CHOOSE_AVX3(depthwise)
                        : width == 8 ? HWY_CHOOSE_AVX2(depthwise)
                                     : &HWY_STATIC_DISPATCH(depthwise);
  // The rows under the kernel are read again for the next output row, so they must stay in L2.
  constexpr int64_t kMostFloats = 32 << 10;
  const auto& [y, x] = convolution.window;
  const int64_t vectors = convolution.channels / width;
  const int64_t slices = std::clamp<int64_t>(
      ceil_div(y.kernel * x.input * convolution.channels, kMostFloats), 1, vectors);
  for (int64_t index = 0; index < slices; ++index) {
    const Range own = share(vectors, slices, index);
    const int64_t first = own.begin * width;
    kernel(
        {convolution.window, (own.end == vectors ? convolution.channels : own.end * width) - first,
         convolution.group_width, convolution.input.from(0, first), convolution.ring_rows,
         convolution.packed + first * convolution.group_width * convolution.window.taps(),
         convolution.epilogue.from(0, first), convolution.output.from(0, first)},
        rows);
  }
}

}  // namespace smalti::kernels
#endif
