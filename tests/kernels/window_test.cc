// The kernels that slide a window: the convolutions, and pooling.
#include <cmath>

#include "kernels/conv/convolution.h"
#include "kernels/conv/depthwise.h"
#include "kernels/conv/whole_winograd.h"
#include "kernels/conv/winograd.h"
#include "kernels/low_precision/level_depthwise.h"
#include "kernels/narrow.h"
#include "kernels/pooling.h"

namespace smalti::kernels {
namespace {

/// Calls visit(tap, input pixel) for the taps of an output pixel that lie inside the image.
template <class Visit>
void for_taps_inside(const Window& window, int64_t pixel, Visit visit) {
  const auto& [y, x] = window;
  for (int64_t tap = 0; tap < window.taps(); ++tap) {
    const int64_t row =
        pixel / x.output % y.output * y.stride + tap / x.kernel * y.dilation - y.pad_before;
    const int64_t column = pixel % x.output * x.stride + tap % x.kernel * x.dilation - x.pad_before;
    if (row < 0 || row >= y.input || column < 0 || column >= x.input) continue;
    visit(tap, (pixel / window.output_pixels() * y.input + row) * x.input + column);
  }
}

class Windows : public Differential {
 protected:
  struct Case {
    Window window;
    int64_t batch;
    int64_t groups;
    Matrix input;
    Matrix filters;
    Matrix scale;
    bool is_scaled;
    EpilogueCase end;

    int64_t pixels() const { return batch * window.output_pixels(); }
    const float* factors() const { return is_scaled ? scale.floats.data() : nullptr; }

    Expected at(int64_t pixel, int64_t filter) const {
      const int64_t channels = input.columns / groups;
      const int64_t first = filter / (filters.rows / groups) * channels;
      Expected sum;
      for_taps_inside(window, pixel, [&](int64_t tap, int64_t source) {
        for (int64_t c = 0; c < channels; ++c) {
          sum.add(double{input(source, first + c)} * filters(filter, c * window.taps() + tap) *
                  (is_scaled ? scale(0, filter) : 1));
        }
      });
      return end.finish(sum, pixel, filter);
    }
  };

  Window random_window(int64_t max_kernel) {
    const auto axis = [&](int64_t max_input) {
      return random_axis(pick(1, max_kernel), pick(1, 3), pick(0, 3) == 0 ? 2 : 1, max_input);
    };
    return {axis(8), axis(24)};
  }

  Case random_case(const Window& window, int64_t groups, int64_t in_channels,
                   int64_t out_channels) {
    const int64_t batch = pick(1, 2);
    return {window,
            batch,
            groups,
            random(batch * window.input_pixels(), groups * in_channels),
            random(groups * out_channels, in_channels * window.taps(), false),
            random(1, groups * out_channels),
            coin(),
            random_epilogue(batch * window.output_pixels(), groups * out_channels)};
  }

  /// `run` computes one range of `units` into an output. However they are cut, the bits are equal.
  template <class Run>
  Matrix run_whole_and_cut(const Case& conv, int64_t units, Run run) {
    Matrix whole = blank(conv.pixels(), conv.filters.rows);
    run(whole, Range{0, units}, false);
    const Matrix pieces = blank(whole.rows, whole.columns);
    for (const Range part : cut(units)) run(pieces, part, true);
    expect_same_bits(whole, pieces);
    return whole;
  }

  /// Whole weights and a scale that is a power of two, so that low precision loses nothing.
  void make_exact(Case& conv) {
    for (int64_t at = 0; at < conv.filters.floats.size(); ++at)
      conv.filters.floats[at] = pick(-127, 127);
    for (int64_t at = 0; at < conv.scale.columns; ++at)
      conv.scale(0, at) = 1.0F / (128 << pick(0, 3));
    conv.is_scaled = true;
  }

  Matrix run_direct(const Case& conv, StoredRows<float> input,
                    const std::optional<Quantization>& quantization = {}) {
    const Convolution kernel(conv.window, conv.groups, conv.input.columns / conv.groups,
                             conv.filters.rows / conv.groups, 0, quantization);
    shifted_ += kernel.low_precision() && kernel.low_precision()->shifts() ? 1 : 0;
    const Guarded packed(kernel.packed_size());
    kernel.pack(conv.filters.floats.data(), conv.factors(), kernel.layout().all(), packed.data());
    const Guarded scratch(round_up(static_cast<int64_t>(kernel.scratch_bytes()), 8) / 4);
    return run_whole_and_cut(
        conv, conv.pixels(), [&](const Matrix& y, Range pixels, bool in_pieces) {
          for (const Range some :
               in_pieces ? cut(kernel.groups()) : std::vector<Range>{{0, kernel.groups()}}) {
            for (const Range panels : cut(kernel.layout().count())) {
              kernel.run(input, packed.data(), conv.end.epilogue.from(pixels.begin, 0),
                         y.view().from(pixels.begin, 0), pixels, some, panels, scratch.data());
            }
          }
        });
  }

  Matrix run_winograd(const Case& conv, int tile, bool is_compact) {
    return run_tiles(
        conv, conv.input.view(),
        Winograd(tile, is_compact, conv.window, conv.input.columns, conv.filters.rows));
  }

  Matrix run_tiles(const Case& conv, auto input, const auto& kernel) {
    const Guarded packed(kernel.packed_size());
    kernel.pack(conv.filters.floats.data(), conv.factors(), kernel.layout().all(), packed.data());
    const Guarded scratch(static_cast<int64_t>(kernel.scratch_bytes()) / 4);
    const int64_t all_tiles = conv.batch * kernel.tiles_per_image();
    return run_whole_and_cut(conv, all_tiles, [&](const Matrix& y, Range tiles, bool in_pieces) {
      const int64_t parts = in_pieces ? pick(1, kernel.layout().most_wide_shares()) : 1;
      for (int64_t part = 0; part < parts; ++part) {
        kernel.run(input, packed.data(), conv.end.epilogue, y.view(), tiles,
                   kernel.layout().wide_share(parts, part), scratch.data());
      }
    });
  }

  int shifted_ = 0;
};
SMALTI_ON_EVERY_TARGET(Windows);

TEST_P(Windows, Direct) {
  for_seeds(150, [&] {
    const bool deep = pick(0, 9) == 0;
    const Window window = pick(0, 4) == 0 ? Window{{5, 5}, {13, 13}} : random_window(deep ? 3 : 5);
    const int64_t groups = coin() ? 1 : pick(2, 4);
    const Case conv =
        random_case(window, groups, pick(1, deep ? 700 : 40), pick(1, deep || coin() ? 5 : 40));
    expect_close(run_direct(conv, conv.input.view()), 10,
                 [&](int64_t pixel, int64_t filter) { return conv.at(pixel, filter); });
  });
}

TEST_P(Windows, DirectInLowPrecision) {
  for (const WeightKind weights : {WeightKind::kBytes, WeightKind::kBfloat16}) {
    if (fastest_tile(weights) == nullptr) continue;
    for_seeds(40, [&] {
      const bool may_shift = coin();
      const Window window = may_shift ? Window{random_axis(pick(1, 3), 1, pick(1, 2), 30),
                                               random_axis(pick(2, 3), 1, pick(1, 2), 30)}
                                      : random_window(4);
      const int64_t groups = coin() ? 1 : pick(2, 4);
      Case conv = random_case(window, groups, may_shift ? 32 * pick(1, 2) : pick(1, 70),
                              pick(1, may_shift ? 20 : 70));
      make_exact(conv);
      const Grid grid = weights == WeightKind::kBytes
                            ? Grid{1.0F / 32, static_cast<float>(pick(0, 255))}
                            : Grid();
      const Narrow input(conv.input, grid);
      const Matrix output = run_direct(conv, input.view(), Quantization{weights, false, grid});
      expect_same_bits(output,
                       run_direct(conv, conv.input.view(), Quantization{weights, false, grid}));
      expect_close(output, 10,
                   [&](int64_t pixel, int64_t filter) { return conv.at(pixel, filter); });
    });
    EXPECT_EQ(std::exchange(shifted_, 0) > 4, fastest_tile(weights)->is_amx());
  }
}

TEST_P(Windows, PixelsAbreastChangeNoBit) {
  if (fastest_tile(WeightKind::kBytes) == nullptr) return;
  for_seeds(150, [&] {
    Window window = pick(0, 3) == 0 ? Window{{5, 5}, {24, 24}} : random_window(4);
    window.x.dilation = 1;
    int64_t abreast = pick(2, 8);
    while (window.x.output % abreast != 0) --abreast;
    const int64_t filters = pick(1, Convolution::kMostFiltersAbreast / abreast);
    Case conv = random_case(window, 1, pick(1, 40), filters);
    conv.input = random(conv.input.rows, conv.input.columns, /*may_have_gaps=*/false);
    const Matrix residual = random(conv.pixels(), filters, /*may_have_gaps=*/false);
    conv.end.epilogue.residual = coin() ? residual.view() : Rows<float>();
    make_exact(conv);
    const Quantization quantization = {WeightKind::kBytes, false,
                                       Grid{1.0F / 32, static_cast<float>(pick(0, 255))}};
    const Narrow levels(conv.input, quantization.input);
    const StoredRows<float> input = coin() ? levels.view() : conv.input.view();

    const Convolution kernel(window, 1, conv.input.columns, filters, 0, quantization, false,
                             abreast);
    const Guarded packed(kernel.packed_size());
    kernel.pack(conv.filters.floats.data(), conv.factors(), kernel.layout().all(), packed.data());
    const Guarded scratch(round_up(static_cast<int64_t>(kernel.scratch_bytes()), 8) / 4);
    const Matrix y = blank(conv.pixels(), filters, /*may_have_gaps=*/false);
    for (const Range rows : cut(conv.pixels() / abreast)) {
      kernel.run(input, packed.data(), conv.end.epilogue.from(rows.begin * abreast, 0),
                 y.view().from(rows.begin * abreast, 0), rows, {0, 1}, kernel.layout().all(),
                 scratch.data());
    }
    expect_same_bits(y, run_direct(conv, input, quantization));
  });
}

TEST_P(Windows, WholeWinogradHasTheBitsOfDirect) {
  if (fastest_tile(WeightKind::kNineBits) == nullptr) return;
  for_seeds(40, [&] {
    const bool is_deep = pick(0, 2) == 0;
    const Window window = {random_axis(3, 1, 1, is_deep ? 8 : 24), random_axis(3, 1, 1, 40)};
    const int64_t channels = is_deep ? 224 * pick(1, 2) + 4 * pick(0, 1) : 4 * pick(8, 20);
    Case conv = random_case(window, 1, channels, pick(16, is_deep ? 20 : 140));
    make_exact(conv);
    // The largest sums, or else the largest transforms.
    const bool is_flat = coin();
    for (int64_t at = 0; is_deep && at < conv.filters.floats.size(); ++at)
      conv.filters.floats[at] = -128;
    for (int64_t at = 0; is_deep && at < conv.input.rows * channels; ++at)
      conv.input(at / channels, at % channels) = is_flat || coin() ? -9 : 9;
    const Quantization quantization = {WeightKind::kBytes, false,
                                       Grid{1.0F / 32, static_cast<float>(pick(0, 255))}};
    const Narrow input(conv.input, quantization.input);
    ASSERT_TRUE(WholeWinograd::can_run(window, channels, conv.filters.rows, quantization));
    expect_same_bits(run_direct(conv, input.view(), quantization),
                     run_tiles(conv, input.view(),
                               WholeWinograd(window, channels, conv.filters.rows, quantization)));
  });
}

TEST_P(Windows, WholeWinogradRoundsFloatWeightsAsDirectDoes) {
  if (fastest_tile(WeightKind::kNineBits) == nullptr) return;
  for_seeds(20, [&] {
    const Window window = {random_axis(3, 1, 1, 12), random_axis(3, 1, 1, 20)};
    const int64_t channels = 4 * pick(8, 20);
    const Case conv = random_case(window, 1, channels, pick(16, 70));
    const Matrix typical = random(1, channels);
    const Quantization quantization = {.weights = WeightKind::kBytes,
                                       .rounds_weights = true,
                                       .input = {1.0F / 32, static_cast<float>(pick(0, 255))},
                                       .typical_input = coin() ? typical.floats.data() : nullptr};
    const Narrow input(conv.input, quantization.input);
    expect_same_bits(run_direct(conv, input.view(), quantization),
                     run_tiles(conv, input.view(),
                               WholeWinograd(window, channels, conv.filters.rows, quantization)));
  });
}

TEST_P(Windows, DepthwiseOnLevels) {
  if (!LevelDepthwise::can_run(WeightKind::kBytes, 1)) return;
  for_seeds(400, [&] {
    const bool is_thin = coin();
    const Window window = {random_axis(pick(1, 7), pick(1, 3), pick(1, 2), 6),
                           random_axis(pick(1, 7), is_thin ? 1 : pick(1, 3), pick(1, 2),
                                       is_thin && coin() ? 300 : 70)};
    const int64_t width = is_thin || coin() ? 1 : 4 * pick(1, 2);
    Case conv = random_case(window, pick(1, (is_thin ? 32 : 140) / width), width, width);
    const int64_t channels = conv.filters.rows;
    make_exact(conv);
    const Grid in = {1.0F / 32, static_cast<float>(pick(0, 255))},
               out = {1.0F / 16, static_cast<float>(pick(0, 255))};
    conv.end.epilogue.residual = {};
    Epilogue epilogue = conv.end.epilogue;
    epilogue.activation.after = out;
    const Narrow input(conv.input, in), output(random(conv.pixels(), channels), out);
    const LevelDepthwise kernel(window, channels, width, in);
    const Guarded packed(kernel.packed_size()),
        scratch(static_cast<int64_t>(kernel.scratch_bytes()) / 4);
    kernel.pack(conv.filters.floats.data(), conv.factors(), packed.data());
    for (const Range rows : cut(conv.batch * window.y.output))
      kernel.run(input.view(), packed.data(), epilogue, output.view(), rows, scratch.data());
    for (int64_t at = 0; at < conv.pixels() * channels; ++at) {
      const double exact = conv.at(at / channels, at % channels).value;
      ASSERT_NEAR(output(at / channels, at % channels),
                  std::clamp<double>(exact, out.low(), out.high()), 0.5001 * out.step);
    }
  });
}

TEST_P(Windows, Winograd) {
  for_seeds(60, [&] {
    const Window window = {random_axis(3, 1, pick(1, 2), 12), random_axis(3, 1, pick(1, 3), 20)};
    const Case conv = random_case(window, 1, pick(16, 40), pick(16, 40));
    const Matrix output = run_winograd(conv, coin() ? 2 : 4, false);
    // An output's error comes from its whole tile, even where its own taps are all padding.
    const auto typical = static_cast<double>(conv.filters.columns);
    expect_close(output, 30, [&](int64_t pixel, int64_t filter) {
      return Expected{conv.at(pixel, filter).value, typical};
    });
  });
}

TEST_P(Windows, WinogradWithStride2) {
  for_seeds(60, [&] {
    const Window window = {random_axis(3, 2, 1, 14), random_axis(3, 2, 1, 40)};
    const Case conv = random_case(window, 1, pick(16, coin() ? 40 : 150), pick(16, 70));
    // Each output is made only of inputs in its own window, but meets the outer taps' sum.
    const auto typical = static_cast<double>(conv.filters.columns);
    expect_close(run_winograd(conv, 2, false), 10, [&](int64_t pixel, int64_t filter) {
      return Expected{conv.at(pixel, filter).value, typical};
    });
  });
}

TEST_P(Windows, CompactWinogradWeightsChangeNoBit) {
  for_seeds(30, [&] {
    const Window window = {random_axis(3, 1, pick(1, 2), 9), random_axis(3, 1, pick(1, 2), 12)};
    const Case conv = random_case(window, 1, 16 * pick(1, 5), 16 * pick(1, 6));
    expect_same_bits(run_winograd(conv, 4, true), run_winograd(conv, 4, false));
  });
}

TEST_P(Windows, Depthwise) {
  for_seeds(250, [&] {
    const bool is_sliced = pick(0, 30) == 0;
    int64_t width, channels;
    do {
      width = coin() ? 1 : pick(2, 8);
      channels = width * pick(1, (is_sliced ? 1500 : 40) / width);
    } while (!suits_depthwise(channels, width));
    const Window window = random_window(width == 1 ? 11 : 5);
    const Case conv = random_case(window, channels / width, width, width);
    const Guarded packed(depthwise_packed_size(channels, width * window.taps()));
    pack_depthwise(conv.filters.floats.data(), conv.factors(), channels, width, window.taps(),
                   packed.data());
    const Matrix output = run_whole_and_cut(
        conv, conv.batch * window.y.output, [&](const Matrix& y, Range rows, bool) {
          const int64_t first = rows.begin * window.x.output;
          depthwise({.window = window,
                     .channels = channels,
                     .group_width = width,
                     .input = conv.input.view(),
                     .packed = packed.data(),
                     .epilogue = conv.end.epilogue.from(first, 0),
                     .output = y.view().from(first, 0)},
                    rows);
        });
    expect_close(output, 10, [&](int64_t pixel, int64_t filter) { return conv.at(pixel, filter); });

    // Rounding in registers changes no bit.
    const auto run = [&](const Activation& then, const Matrix& y) {
      depthwise({window,
                 channels,
                 width,
                 conv.input.view(),
                 0,
                 packed.data(),
                 {.activation = then},
                 y.view()},
                {0, conv.batch * window.y.output});
    };
    const Activation activation = with_random_grids(conv.end.epilogue.activation);
    const Matrix apart = blank(output.rows, channels);
    run(activation, output);
    run({}, apart);
    activate(activation, apart.view(), apart.view(), apart.rows, channels);
    expect_same_bits(output, apart);
  });
}

TEST_P(Windows, Pooling) {
  for_seeds(200, [&] {
    const Window window = random_window(4);
    const auto kind = static_cast<Pooling>(pick(0, 2));
    const int64_t batch = pick(1, 2);
    const Matrix input = random(batch * window.input_pixels(), pick(1, 80));
    const Matrix output = blank(batch * window.output_pixels(), input.columns);
    for (const Range rows : cut(batch * window.y.output)) {
      pool(kind, window, input.columns, input.view(), output.view(), rows);
    }
    expect_close(output, 8, [&](int64_t pixel, int64_t channel) {
      Expected sum;
      double most = -kInfinity;
      double count = 0;
      for_taps_inside(window, pixel, [&](int64_t, int64_t source) {
        sum.add(input(source, channel));
        most = std::max<double>(most, input(source, channel));
        ++count;
      });
      if (kind == Pooling::kMax) return Expected{most};
      if (kind == Pooling::kAverageWithPadding) count = static_cast<double>(window.taps());
      return Expected{sum.value / count, sum.magnitude / count};
    });
  });
}

}  // namespace
}  // namespace smalti::kernels
