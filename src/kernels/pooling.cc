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

/// T is float, uint8_t for levels, or int16_t for bfloat16. Only floats have means.
template <class T, bool kIsMax>
struct Pooler {
  static constexpr hn::ScalableTag<T> kElements{};
  static constexpr int64_t kSize = sizeof(T), kWidth = kVectorBytes / kSize;
  static constexpr int64_t kLineLength = 2048;
  static constexpr T kNothing = [] {
    if constexpr (kSize == 4) return kIsMax ? -kInfinity : 0;
    if constexpr (kSize < 4) return static_cast<T>(kSize == 2 ? 0xFF80 : 0);
  }();
  using Elements = hn::Vec<decltype(kElements)>;

  /// The shape of the pixels under a window.
  struct Patch {
    int64_t rows;
    int64_t row_step;
    int64_t columns;
    int64_t column_step;
    float divisor = 1;
  };

  /// Turns bfloat16 into whole numbers of the same order, and back.
  static HWY_INLINE Elements in_order(Elements x) {
    if constexpr (kSize == 2) return x ^ (hn::ShiftRight<15>(x) & hn::Set(kElements, 0x7FFF));
    return x;
  }

  static HWY_INLINE Elements read(const T* from, int64_t count) {
    if constexpr (kSize == 4) {
      return load_first(from, count);
    } else {
      const Bytes bytes = load_bytes(reinterpret_cast<const std::byte*>(from), count * kSize);
      return in_order(hn::BitCast(kElements, bytes));
    }
  }

  /// Pools kVectors vectors of `count` elements, which are the rows of `from` and of `to`.
  template <int kVectors>
  static HWY_INLINE void vectors(const Patch& patch, Rows<const T> from, Rows<T> to,
                                 int64_t count) {
    Elements results[kVectors];
    SMALTI_UNROLL
    for (int v = 0; v < kVectors; ++v) results[v] = in_order(hn::Set(kElements, kNothing));
    for (int64_t i = 0; i < patch.rows; ++i) {
      for (int64_t j = 0; j < patch.columns; ++j) {
        SMALTI_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          const Elements x = read(from.row(v) + i * patch.row_step + j * patch.column_step, count);
          results[v] = kIsMax ? hn::Max(results[v], x) : results[v] + x;
        }
      }
    }
    SMALTI_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      if constexpr (kSize == 4) {
        store_first(kIsMax ? results[v] : results[v] / splat(patch.divisor), to.row(v), count);
      } else {
        store_bytes(hn::BitCast(kBytes, in_order(results[v])),
                    reinterpret_cast<std::byte*>(to.row(v)), count * kSize);
      }
    }
  }

  /// Four vectors go together: first of one pixel's channels, and then of four pixels, if there
  /// are.
  template <int kPixels>
  static HWY_INLINE void pixels(const Patch& patch, Rows<const T> from, Rows<T> to,
                                int64_t channels) {
    if (channels < kWidth) return vectors<kPixels>(patch, from, to, channels);
    const int64_t wide = channels - channels % (4 * kWidth);
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      for (int64_t i = 0; i < wide; i += 4 * kWidth)
        vectors<4>(patch, {from.row(pixel) + i, kWidth}, {to.row(pixel) + i, kWidth}, kWidth);
    }
    for (int64_t i = wide; i < channels; i += kWidth) {
      const int64_t first = std::min(i, channels - kWidth);
      vectors<kPixels>(patch, {from.data + first, from.stride}, {to.data + first, to.stride},
                       kWidth);
    }
  }

  /// For channels too few to fill a vector, which then runs along a row: first down, then across.
  static void along_lines(bool counts_padding, const Window& window, int64_t channels,
                          Rows<const T> input, Rows<T> output, Range rows) {
    const auto [y, x] = window;
    const int64_t reach = (x.kernel - 1) * x.dilation + 1;
    const int64_t most = (kLineLength / channels - reach) / x.stride + 1;
    T down[kLineLength];
    T across[kLineLength];
    float widths[kLineLength];
    for (int64_t first = 0; first < x.output; first += most) {
      const int64_t count = std::min(most, x.output - first);
      const int64_t left = x.position(first, 0);
      const int64_t starts = (count - 1) * x.stride + 1;
      const Range inside = {std::max<int64_t>(left, 0),
                            std::min(left + starts + reach - 1, x.input)};
      for (int64_t i = 0; !kIsMax && i < starts; ++i) {
        const int64_t out = first + i / x.stride;
        std::fill_n(widths + i * channels, channels,
                    (counts_padding ? x.taps_with_padding(out) : x.taps_inside(out)).size());
      }
      std::fill_n(down, (starts + reach - 1) * channels, kNothing);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const Range taps = y.taps_inside(row % y.output);
        const int64_t top = taps.size() == 0
                                ? 0
                                : row / y.output * y.input + y.position(row % y.output, taps.begin);
        if (inside.size() > 0) {
          pixels<1>({taps.size(), y.dilation * x.input * channels, 1, 0},
                    input.from(top * x.input + inside.begin, 0),
                    {down + (inside.begin - left) * channels}, inside.size() * channels);
        }
        pixels<1>({1, 0, x.kernel, x.dilation * channels}, {down}, {across}, starts * channels);
        if constexpr (!kIsMax) {
          const Vec height =
              splat((counts_padding ? y.taps_with_padding(row % y.output) : taps).size());
          for_each_vector(starts * channels, [&](int64_t i, int64_t some) HWY_ATTR {
            store(load_first(across + i, some) / (height * load_first(widths + i, some)),
                  across + i);
          });
        }
        T* to = output.row(row * x.output + first);
        if (x.stride == 1 && output.stride == channels) {
          std::copy_n(across, count * channels, to);
        } else if (channels == 1) {
          copy_matrix(kSize, across, {0, x.stride}, to, {0, output.stride}, 1, count);
        } else {
          copy_matrix(kSize, across, {x.stride * channels, 1}, to, {output.stride, 1}, count,
                      channels);
        }
      }
    }
  }

  static void run(bool counts_padding, const Window& window, int64_t channels,
                  StoredRows<const float> stored_input, StoredRows<float> stored_output,
                  Range rows) {
    const Rows<const T> input = {reinterpret_cast<const T*>(stored_input.data),
                                 stored_input.stride};
    const Rows<T> output = {reinterpret_cast<T*>(stored_output.data), stored_output.stride};
    const auto [y, x] = window;
    if (channels < kWidth && input.stride == channels &&
        x.kernel * x.dilation * channels <= kLineLength / 2)
      return along_lines(counts_padding, window, channels, input, output, rows);
    const bool prefetches =
        kSize == 4 && is_far_with_gaps(stored_input.floats(), window.input_pixels(), channels);
    const int64_t ahead = prefetches ? ceil_div(2048, input.stride) : 0;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t out_y = row % y.output;
      const Range taps_y = y.taps_inside(out_y);
      const int64_t height = (counts_padding ? y.taps_with_padding(out_y) : taps_y).size();
      const int64_t top = row / y.output * y.input + y.position(out_y, taps_y.begin);
      for (int64_t out = 0, count = 0; out < x.output; out += count) {
        const Range taps = x.taps_inside(out);
        const bool is_inside =
            x.position(out, 0) >= 0 && x.position(out + 3, x.kernel - 1) < x.input;
        count = is_inside && out + 4 <= x.output ? 4 : 1;
        const int64_t first =
            taps_y.size() * taps.size() == 0 ? 0 : top * x.input + x.position(out, taps.begin);
        const int64_t width = (counts_padding ? x.taps_with_padding(out) : taps).size();
        const Patch patch = {taps_y.size(), y.dilation * x.input * input.stride, taps.size(),
                             x.dilation * input.stride, static_cast<float>(height * width)};
        for (int64_t i = 0; prefetches && i < patch.rows; ++i) {
          prefetch_rows(stored_input.from(first + i * y.dilation * x.input + ahead, 0),
                        (count - 1) * x.stride + std::min(x.stride, patch.columns), channels);
        }
        const Rows<const T> from = {input.row(first), x.stride * input.stride};
        const Rows<T> to = {output.row(row * x.output + out), output.stride};
        count == 4 ? pixels<4>(patch, from, to, channels) : pixels<1>(patch, from, to, channels);
      }
    }
  }
};

auto pool_function(Pooling kind, int64_t size) {
  return size == 1               ? Pooler<uint8_t, true>::run
         : size == 2             ? Pooler<int16_t, true>::run
         : kind == Pooling::kMax ? Pooler<float, true>::run
                                 : Pooler<float, false>::run;
}

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

void pool(Pooling kind, const Window& window, int64_t channels, StoredRows<const float> input,
          StoredRows<float> output, Range rows) {
  const auto run = SMALTI_DISPATCH(pool_function)(kind, input.size);
  run(kind == Pooling::kAverageWithPadding, window, channels, input, output, rows);
}

}  // namespace smalti::kernels
#endif
