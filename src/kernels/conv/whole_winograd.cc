// The filters' transform is scaled by 24 along each axis, which makes it whole. Sums may wrap
// around on the way, and still end as 576 times the true ones, modulo 2^32. That leaves those 26
// bits.
#include "kernels/conv/whole_winograd.h"

#include <array>
#include <memory>

#include "base/os/memory.h"
#include "kernels/low_precision/finishing.h"
#include "kernels/low_precision/packing.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/conv/whole_winograd.cc"
#include <hwy/foreach_target.h>

#include "kernels/low_precision/stored-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

/// Applies a transform of kFrom numbers to kTo along both axes.
template <int kFrom, int kTo, class Read, class Transform, class Write>
HWY_INLINE void along_both_axes(Read read, Transform transform, Write write) {
  using Number = decltype(read(0));
  Number half[kFrom][kTo];
  SMALTI_UNROLL
  for (int i = 0; i < kFrom; ++i) {
    transform([&](int j) HWY_ATTR { return read(i * kFrom + j); },
              [&](int j, Number x) HWY_ATTR { half[i][j] = x; });
  }
  SMALTI_UNROLL
  for (int j = 0; j < kTo; ++j) {
    transform([&](int i) HWY_ATTR { return half[i][j]; },
              [&](int i, Number x) HWY_ATTR { write(i, j, x); });
  }
}

/// From a panel as [tap][channel] to [point][pair of channels], after a row of the weights' sums.
void transform_whole_filters(const float* filters, int64_t channels, int64_t width, float* totals) {
  const auto transform = [](auto g, auto set) HWY_ATTR {
    const Ints six = hn::Set(kInts, 6);
    const Ints outer = g(0) + hn::ShiftLeft<2>(g(2));
    set(0, six * g(0));
    set(1, hn::ShiftLeft<2>(hn::Neg(g(0) + g(1) + g(2))));
    set(2, hn::ShiftLeft<2>(g(1) - g(0) - g(2)));
    set(3, outer + g(1) + g(1));
    set(4, outer - g(1) - g(1));
    set(5, six * g(2));  // 24 would pass 16 bits, so the outputs' transform makes up for it.
  };
  for (int64_t column = 0; column < width; column += kLanes) {
    Vec total = splat(0);
    for (int64_t channel = 0; channel < channels; ++channel) {
      const auto tap = [&](int index) HWY_ATTR {
        return load(filters + (index * channels + channel) * width + column);
      };
      for (int index = 0; index < 9; ++index) total += tap(index);
      along_both_axes<3, 6>(
          [&](int index) HWY_ATTR { return nearest(tap(index)); }, transform,
          [&](int i, int j, Ints x) HWY_ATTR {
            float* to = totals + (1 + ((i * 6 + j) * channels + channel) / 2) * width + column;
            x = channel % 2 == 0 ? x & hn::Set(kInts, 0xFFFF)
                                 : hn::ShiftLeft<16>(x) | hn::BitCast(kInts, load(to));
            store(hn::BitCast(kFloats, x), to);
          });
    }
    store(total, totals + column);
  }
}

/// One tile, as if its levels were less 128. Its points go to the rows of `to`.
HWY_FLATTEN void transform_levels(const std::byte* const* pixels, int64_t channels,
                                  Rows<int16_t> to) {
  const auto transform = [](auto read, auto set) HWY_ATTR {
    const Words d1 = read(1), d2 = read(2), d3 = read(3), d4 = read(4);
    const Words even = d4 - hn::ShiftLeft<2>(d2);
    const Words odd = d3 - hn::ShiftLeft<2>(d1);
    const Words far_even = d4 - d2;
    const Words far_odd = hn::ShiftLeft<1>(d3 - d1);
    set(0, hn::ShiftLeft<2>(read(0) - d2) + far_even);
    set(1, even + odd);
    set(2, even - odd);
    set(3, far_even + far_odd);
    set(4, far_even - far_odd);
    set(5, read(5) - d3 - far_odd - far_odd);
  };
  const hn::Rebind<uint8_t, decltype(kWords)> levels;
  for (int64_t next = 0; next < channels; next += 2 * kLanes) {
    const int64_t first = std::min(next, channels - 2 * kLanes);
    along_both_axes<6, 6>(
        [&](int at) HWY_ATTR {
          const auto* from = reinterpret_cast<const uint8_t*>(pixels[at]) + first;
          return hn::PromoteTo(kWords, hn::LoadU(levels, from));
        },
        transform,
        [&](int i, int j, Words x) HWY_ATTR {
          // What all pixels share reaches only this point.
          if (i == 1 && j == 1) x -= hn::Set(kWords, 36 * 128);
          hn::StoreU(x, kWords, to.row(i * 6 + j) + first);
        });
  }
}

/// From some tiles' points, which are the rows of `products`, to four lines of their pixels' sums.
HWY_FLATTEN void transform_sums(Rows<const float> products, int64_t tiles, int64_t width,
                                Rows<float> lines, bool adds) {
  const auto transform = [](auto read, auto set) HWY_ATTR {
    const Ints m1 = read(1), m2 = read(2), m3 = read(3), m4 = read(4);
    const Ints even = m1 + m2, odd = m1 - m2, far_even = m3 + m4;
    const Ints far_odd = hn::ShiftLeft<1>(m3 - m4);
    set(0, read(0) + even + far_even);
    set(1, odd + far_odd);
    set(2, even + hn::ShiftLeft<2>(far_even));
    set(3, odd + hn::ShiftLeft<2>(far_odd + read(5)));
  };
  const Ints ninth = hn::Set(kInts, 0x38E38E39);  // modulo 2^32
  for (int64_t tile = 0; tile < tiles; ++tile) {
    for (int64_t column = 0; column < width; column += kLanes) {
      along_both_axes<6, 4>(
          [&](int point) HWY_ATTR {
            return hn::BitCast(kInts, load(products.row(point) + tile * width + column));
          },
          transform,
          [&](int i, int j, Ints x) HWY_ATTR {
            float* to = lines.row(i) + (4 * tile + j) * width + column;
            x = hn::ShiftRight<6>(x * ninth);
            store(hn::BitCast(kFloats, adds ? x + hn::BitCast(kInts, load(to)) : x), to);
          });
    }
  }
}

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {
namespace {

constexpr int64_t kWholePoints = 36;
/// 9 * 224 * 128 * 128 is below 2^25. Deeper sums are made in parts.
constexpr int64_t kMostChannels = 224;
/// The tiles of a line that are finished together.
constexpr int64_t kTilesInARun = kMostTileRows / 4;

/// In floats. An odd number of lines spreads what is so far apart over the cache's sets.
int64_t in_odd_lines(int64_t floats) { return round_up(floats, 16) | 16; }

std::array<const std::byte*, kWholePoints> pixels_of(const Window& window,
                                                     StoredRows<const float> input, int64_t line,
                                                     int64_t across, const std::byte* padding) {
  const auto& [y, x] = window;
  const int64_t lines = ceil_div(y.output, 4);
  std::array<const std::byte*, kWholePoints> pixels;
  const int64_t top = y.position(line % lines * 4, 0);
  const int64_t left = x.position(across * 4, 0);
  for (int64_t i = 0; i < 6; ++i) {
    const bool is_inside = top + i >= 0 && top + i < y.input;
    const int64_t first = (line / lines * y.input + top + i) * x.input + left;
    for (int64_t j = 0; j < 6; ++j) {
      pixels[i * 6 + j] =
          is_inside && left + j >= 0 && left + j < x.input ? input.row(first + j) : padding;
    }
  }
  return pixels;
}

}  // namespace

/// Sizes are in floats.
struct WholeWinograd::Scratch {
  explicit Scratch(const WholeWinograd& conv)
      : tile_stride(conv.layout_.depth() / 2),
        inputs{nullptr, in_odd_lines(conv.block_ * tile_stride)},
        products{nullptr, in_odd_lines(conv.block_ * conv.widest_panel())},
        lines{nullptr, in_odd_lines(4 * conv.block_ * conv.widest_panel())} {}

  int64_t size() const {
    return kWholePoints * (inputs.stride + products.stride) + 4 * lines.stride + tile_stride;
  }

  void place(void* memory) {
    size_t room = kCacheLine;
    inputs.data = static_cast<float*>(std::align(kCacheLine, 0, memory, room));
    products.data = inputs.row(kWholePoints);
    lines.data = products.row(kWholePoints);
    padding = reinterpret_cast<std::byte*>(lines.row(4));
  }

  int64_t tile_stride;
  /// These two have a row for each point.
  Rows<float> inputs;
  Rows<float> products;
  Rows<float> lines;
  /// A pixel of zeros.
  std::byte* padding = nullptr;
};

bool WholeWinograd::can_run(const Window& window, int64_t in_channels, int64_t out_channels,
                            const Quantization& quantization) {
  const auto suits = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return suits(window.y) && suits(window.x) && in_channels >= 2 * lanes() && in_channels % 4 == 0 &&
         out_channels >= lanes() && (quantization.input || quantization.is_by_image) &&
         quantization.weights <= WeightKind::kBytes &&
         fastest_tile(WeightKind::kNineBits) != nullptr;
}

WholeWinograd::WholeWinograd(const Window& window, int64_t in_channels, int64_t out_channels,
                             const Quantization& quantization)
    : window_(window),
      layout_(in_channels, out_channels),
      quantization_(quantization),
      tile_(*fastest_tile(WeightKind::kNineBits)) {
  tile_.levels = Levels::kLess128;
  quantization_.weights = WeightKind::kBytes;  // Nothing here adds up in 16 bits.
  // Each block reads all the weights. While those stay in L2, so do a short block's products.
  block_ = round_up(packed_size() <= 96 << 10 ? 16 : 52, tile_.rows);
}

int64_t WholeWinograd::panel_depth() const { return 2 + kWholePoints * layout_.depth() / 2; }

int64_t WholeWinograd::widest_panel() const {
  return std::max(layout_.width_of(0), layout_.width_of(layout_.count() - 1));
}

int64_t WholeWinograd::tiles_per_image() const {
  return ceil_div(window_.y.output, 4) * ceil_div(window_.x.output, 4);
}

size_t WholeWinograd::scratch_bytes() const {
  return kCacheLine + Scratch(*this).size() * sizeof(float);
}

double WholeWinograd::cost() const {
  constexpr double kToTransformAValue = 5;
  // Weights are eight times as large as the direct path's, so few tiles leave memory as the limit.
  const double to_fetch_a_weight = 1.25 * static_cast<double>(lanes());
  const auto tiles = static_cast<double>(round_up(tiles_per_image(), tile_.rows));
  const auto depth = static_cast<double>(layout_.depth());
  const auto columns = static_cast<double>(layout_.padded_columns());
  return kWholePoints * (std::max(tiles / tile_.speed, to_fetch_a_weight) * depth * columns +
                         kToTransformAValue * tiles * (depth + columns)) +
         cost_to_finish(layout_) * static_cast<double>(window_.output_pixels());
}

void WholeWinograd::pack(const void* filters, const float* scale, Range panels,
                         float* packed) const {
  const Panels all_taps = layout_.deepened(9);
  const Memory floats(all_taps.depth() * widest_panel() * sizeof(float));
  for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
    const Range columns = layout_.columns_of(panel);
    const int64_t width = layout_.width_of(panel);
    float* steps = packed + offset_of(panel);
    all_taps.pack_filters(filters, 9, nullptr, panel, floats.data<float>());
    for (int64_t j = 0; j < width; j += lanes())
      round_weights({floats.data<float>() + j, width}, all_taps.depth(), layout_.depth(),
                    quantization_, steps + j);
    for (int64_t j = 0; scale != nullptr && j < columns.size(); ++j)
      steps[j] *= scale[columns.begin + j];
    SMALTI_DISPATCH(transform_whole_filters)
    (floats.data<float>(), layout_.depth(), width, steps + width);
  }
}

void WholeWinograd::multiply(const Scratch& scratch, int64_t tiles, const float* weights,
                             int64_t width, Range channels, const float* next_weights) const {
  const int64_t passes = ceil_div(tiles, tile_.rows);
  TileCall call = {.stride = 2 * layout_.depth(),
                   .parts = 1,
                   .row_bytes = 2 * channels.size(),
                   .rows = tiles,
                   .ahead_step = ceil_div(tile_.step * width, passes)};
  const Rows<const float> points = {weights + channels.begin / 2 * width,
                                    layout_.depth() / 2 * width};
  for (int64_t point = 0; point < kWholePoints; ++point) {
    call.a = reinterpret_cast<const std::byte*>(scratch.inputs.row(point) + channels.begin / 2);
    call.b = reinterpret_cast<const std::byte*>(points.row(point));
    call.ahead = reinterpret_cast<const std::byte*>(point + 1 < kWholePoints ? points.row(point + 1)
                                                                             : next_weights);
    call.sums = scratch.products.row(point);
    tile_.run[width / lanes() - 1](call);
  }
}

void WholeWinograd::run(StoredRows<const float> input, const float* packed,
                        const Epilogue& epilogue, StoredRows<float> output, Range tiles,
                        Range panels, void* memory, const Grid* grids) const {
  if (grids != nullptr) {
    WholeWinograd on_grid = *this;
    for (Range own = {tiles.begin, tiles.begin}; own.end < tiles.end;) {
      own = {own.end, std::min(tiles.end, round_up(own.end + 1, tiles_per_image()))};
      on_grid.quantization_.input = grids[own.begin / tiles_per_image()];
      on_grid.run(input, packed, epilogue, output, own, panels, memory);
    }
    return;
  }
  const WindowAxis& y = window_.y;
  const WindowAxis& x = window_.x;
  const int64_t depth = layout_.depth();
  const int64_t across = ceil_div(x.output, 4);
  const int64_t lines = ceil_div(y.output, 4);
  const int64_t part = round_up(ceil_div(depth, ceil_div(depth, kMostChannels)), 4);
  Scratch scratch(*this);
  scratch.place(memory);
  std::fill_n(scratch.padding, depth, std::byte{static_cast<uint8_t>(quantization_.input.zero)});
  Finisher finisher({.layout = layout_, .c = output, .epilogue = epilogue}, quantization_, tile_,
                    INT64_MAX, INT64_MAX);
  const std::array<Grid, kMostTileRows> no_grids;

  const auto finish = [&](Range run, int64_t panel, Rows<float> sums) {
    const Range columns = layout_.columns_of(panel);
    const int64_t top = run.begin / across % lines * 4;
    const int64_t left = run.begin % across * 4;
    for (int64_t i = 0; i < std::min<int64_t>(4, y.output - top); ++i) {
      finisher.next(layout_.width_of(panel) / lanes(), 0) = {
          .data = sums.row(i),
          .header = packed + offset_of(panel),
          .grids = no_grids.data(),
          .row = (run.begin / across / lines * y.output + top + i) * x.output + left,
          .rows = std::min(4 * run.size(), x.output - left),
          .column = columns.begin,
          .columns = columns.size(),
          .rows_ahead = 4 * x.output};
    }
    finisher.finish();
  };

  const int64_t step = round_up(ceil_div(tiles.size(), ceil_div(tiles.size(), block_)), tile_.rows);
  for (int64_t first = tiles.begin; first < tiles.end; first += step) {
    const int64_t end = std::min(first + step, tiles.end);
    for (int64_t tile = first; tile < end; ++tile) {
      float* to = scratch.inputs.data + (tile - first) * scratch.tile_stride;
      SMALTI_DISPATCH(transform_levels)
      (pixels_of(window_, input, tile / across, tile % across, scratch.padding).data(), depth,
       {reinterpret_cast<int16_t*>(to), 2 * scratch.inputs.stride});
    }
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const int64_t width = layout_.width_of(panel);
      const float* weights = packed + offset_of(panel) + 2 * width;
      for (int64_t from = 0; from < depth; from += part) {
        const bool is_last = from + part >= depth;
        multiply(scratch, end - first, weights, width, {from, std::min(from + part, depth)},
                 is_last ? packed + offset_of(panel + 1 < panels.end ? panel + 1 : panels.begin)
                         : weights + (from + part) / 2 * width);
        for (Range run = {first, first}; run.end < end;) {
          run = {run.end, std::min({run.end + kTilesInARun, round_up(run.end + 1, across), end})};
          // Sums that are whole at once can all use the same place, which stays in cache.
          const int64_t offset = (run.begin - first) * width;
          const Rows<float> sums = scratch.lines.from(0, part < depth ? 4 * offset : 0);
          SMALTI_DISPATCH(transform_sums)
          (scratch.products.from(0, offset), run.size(), width, sums, from > 0);
          if (is_last) finish(run, panel, sums);
        }
      }
    }
  }
}

}  // namespace smalti::kernels
#endif
