#include "kernels/pooling.h"

#include "kernels/copy.h"
#include "kernels/prefetch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/pooling.cc"
#include <hwy/foreach_target.h>

#include "kernels/low_precision/stored-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

/// The pixels under one window.
struct Patch {
  const float* first;
  int64_t rows;
  int64_t row_step;
  int64_t columns;
  int64_t column_step;
  float divisor;
};

/// Pools kVectors vectors of channels, the last of which has `count`.
template <bool kIsMax, int kVectors>
HWY_INLINE void pool_channels(const Patch& patch, int64_t channel, int64_t count, float* to) {
  Vec results[kVectors];
  SMALTI_UNROLL
  for (int v = 0; v < kVectors; ++v) results[v] = splat(kIsMax ? -kInfinity : 0);
  for (int64_t i = 0; i < patch.rows; ++i) {
    for (int64_t j = 0; j < patch.columns; ++j) {
      const float* from = patch.first + i * patch.row_step + j * patch.column_step + channel;
      SMALTI_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vec value = load_first(from + v * kLanes, count);
        results[v] = kIsMax ? hn::Max(results[v], value) : results[v] + value;
      }
    }
  }
  SMALTI_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    store_first(kIsMax ? results[v] : results[v] / splat(patch.divisor), to + channel + v * kLanes,
                count);
  }
}

template <bool kIsMax>
HWY_INLINE void pool_patch(const Patch& patch, int64_t channels, float* to) {
  int64_t channel = 0;
  for (; channel + 4 * kLanes <= channels; channel += 4 * kLanes) {
    pool_channels<kIsMax, 4>(patch, channel, kLanes, to);
  }
  for (; channel < channels; channel += kLanes) {
    pool_channels<kIsMax, 1>(patch, channel, channels - channel, to);
  }
}

constexpr int64_t kLineFloats = 2048;

/// For channels too few to fill a vector, which then runs along a row: first down, then across.
template <bool kIsMax>
void pool_lines(bool counts_padding, const Window& window, int64_t channels,
                Rows<const float> input, Rows<float> output, Range rows) {
  const auto [y, x] = window;
  const int64_t reach = (x.kernel - 1) * x.dilation + 1;
  const int64_t most = (kLineFloats / channels - reach) / x.stride + 1;
  float down[kLineFloats];
  float across[kLineFloats];
  float widths[kLineFloats];
  for (int64_t first = 0; first < x.output; first += most) {
    const int64_t count = std::min(most, x.output - first);
    const int64_t left = x.position(first, 0);
    const int64_t starts = (count - 1) * x.stride + 1;
    const Range inside = {std::max<int64_t>(left, 0), std::min(left + starts + reach - 1, x.input)};
    for (int64_t i = 0; !kIsMax && i < starts; ++i) {
      const int64_t out = first + i / x.stride;
      std::fill_n(widths + i * channels, channels,
                  (counts_padding ? x.taps_with_padding(out) : x.taps_inside(out)).size());
    }
    std::fill_n(down, (starts + reach - 1) * channels, kIsMax ? -kInfinity : 0);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const Range taps = y.taps_inside(row % y.output);
      const int64_t top =
          taps.size() == 0 ? 0 : row / y.output * y.input + y.position(row % y.output, taps.begin);
      if (inside.size() > 0) {
        pool_patch<kIsMax>({input.row(top * x.input + inside.begin), taps.size(),
                            y.dilation * x.input * channels, 1, 0, 1},
                           inside.size() * channels, down + (inside.begin - left) * channels);
      }
      pool_patch<kIsMax>({down, 1, 0, x.kernel, x.dilation * channels, 1}, starts * channels,
                         across);
      const Vec height =
          splat((counts_padding ? y.taps_with_padding(row % y.output) : taps).size());
      for_each_vector(kIsMax ? 0 : starts * channels, [&](int64_t i, int64_t some) HWY_ATTR {
        store(load_first(across + i, some) / (height * load_first(widths + i, some)), across + i);
      });
      float* to = output.row(row * x.output + first);
      if (x.stride == 1 && output.stride == channels) {
        std::copy_n(across, count * channels, to);
      } else if (channels == 1) {
        copy_matrix(sizeof(float), across, {0, x.stride}, to, {0, output.stride}, 1, count);
      } else {
        copy_matrix(sizeof(float), across, {x.stride * channels, 1}, to, {output.stride, 1}, count,
                    channels);
      }
    }
  }
}

template <bool kIsMax>
void pool_rows(bool counts_padding, const Window& window, int64_t channels, Rows<const float> input,
               Rows<float> output, Range rows) {
  if (channels < kLanes && input.stride == channels &&
      window.x.kernel * window.x.dilation * channels <= kLineFloats / 2) {
    return pool_lines<kIsMax>(counts_padding, window, channels, input, output, rows);
  }
  const WindowAxis y = window.y;
  const WindowAxis x = window.x;
  const bool prefetches = is_far_with_gaps(input, window.input_pixels(), channels);
  const int64_t ahead = prefetches ? ceil_div(2048, input.stride) * input.stride : 0;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const int64_t out_y = row % y.output;
    const Range taps_y = y.taps_inside(out_y);
    const int64_t first_row = row / y.output * y.input + y.position(out_y, taps_y.begin);
    for (int64_t out_x = 0; out_x < x.output; ++out_x) {
      const Range taps_x = x.taps_inside(out_x);
      const int64_t inside = taps_y.size() * taps_x.size();
      const Patch patch = {
          input.row(inside == 0 ? 0 : first_row * x.input + x.position(out_x, taps_x.begin)),
          taps_y.size(),
          y.dilation * x.input * input.stride,
          taps_x.size(),
          x.dilation * input.stride,
          static_cast<float>(counts_padding ? y.taps_with_padding(out_y).size() *
                                                  x.taps_with_padding(out_x).size()
                                            : inside)};
      for (int64_t i = 0; prefetches && i < patch.rows; ++i)
        prefetch_rows({patch.first + i * patch.row_step + ahead, input.stride},
                      std::min(x.stride, patch.columns), channels);
      pool_patch<kIsMax>(patch, channels, output.row(row * x.output + out_x));
    }
  }
}

/// Turns bfloat16 into whole numbers of the same order, and back.
HWY_INLINE Words in_order(Bytes halves) {
  const auto words = hn::BitCast(kWords, halves);
  return words ^ (hn::ShiftRight<15>(words) & hn::Set(kWords, 0x7FFF));
}

template <int64_t kSize>
void pool_stored_rows(const Window& window, int64_t channels, StoredRows<const float> input,
                      StoredRows<float> output, Range rows) {
  const auto [y, x] = window;
  const int64_t bytes = channels * kSize;
  const auto key = [](Bytes stored) HWY_ATTR {
    if constexpr (kSize == 1)
      return stored;
    else
      return in_order(stored);
  };
  const auto least =
      key(hn::BitCast(kBytes, hn::Set(kInts, kSize == 1 ? 0 : static_cast<int>(0xFF80FF80))));
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const Range taps_y = y.taps_inside(row % y.output);
    const int64_t top = row / y.output * y.input + y.position(row % y.output, 0);
    for (int64_t out = 0; out < x.output; ++out) {
      const Range taps_x = x.taps_inside(out);
      for (int64_t at = 0; at < bytes; at += kVectorBytes) {
        auto most = least;
        for (int64_t i = taps_y.begin; i < taps_y.end; ++i) {
          const auto line = input.from((top + i * y.dilation) * x.input, 0);
          for (int64_t j = taps_x.begin; j < taps_x.end; ++j)
            most = hn::Max(most, key(load_bytes(line.row(x.position(out, j)) + at, bytes - at)));
        }
        store_bytes(hn::BitCast(kBytes, key(hn::BitCast(kBytes, most))),
                    output.row(row * x.output + out) + at, bytes - at);
      }
    }
  }
}

auto stored_pool_function(int64_t size) {
  return size == 1 ? pool_stored_rows<1> : pool_stored_rows<2>;
}

auto pool_function(Pooling kind) {
  return kind == Pooling::kMax ? pool_rows<true> : pool_rows<false>;
}

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

void pool(Pooling kind, const Window& window, int64_t channels, Rows<const float> input,
          Rows<float> output, Range rows) {
  const auto run = SMALTI_DISPATCH(pool_function)(kind);
  run(kind == Pooling::kAverageWithPadding, window, channels, input, output, rows);
}

void pool_stored(const Window& window, int64_t channels, StoredRows<const float> input,
                 StoredRows<float> output, Range rows) {
  SMALTI_DISPATCH(stored_pool_function)(input.size)(window, channels, input, output, rows);
}

}  // namespace smalti::kernels
#endif
