#include "kernels/conv/winograd_transforms.h"

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/conv/winograd_transforms.cc"
#include <hwy/foreach_target.h>

#include "kernels/conv/winograd-inl.h"
#include "kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

/// Applies a map of kFrom to kTo values down the columns of a square, then along its rows.
template <int kFrom, int kTo, auto kMap, class Read, class Write>
HWY_INLINE void map_square(Read read, Write write) {
  Vec half[kTo][kFrom];
  SMALTI_UNROLL
  for (int j = 0; j < kFrom; ++j) {
    Vec from[kFrom];
    Vec to[kTo];
    SMALTI_UNROLL
    for (int i = 0; i < kFrom; ++i) from[i] = read(i, j);
    kMap(from, to);
    SMALTI_UNROLL
    for (int i = 0; i < kTo; ++i) half[i][j] = to[i];
  }
  SMALTI_UNROLL
  for (int i = 0; i < kTo; ++i) {
    Vec to[kTo];
    kMap(half[i], to);
    SMALTI_UNROLL
    for (int j = 0; j < kTo; ++j) write(i, j, to[j]);
  }
}

/// A table, as compilers would otherwise work each entry out at run time.
template <int kTile, int kStride>
constexpr auto kPointAt = [] {
  constexpr TileShape kShape = {kTile, kStride};
  std::array<std::array<int64_t, kShape.points_across()>, kShape.points_across()> table = {};
  for (int i = 0; i < kShape.points_across(); ++i) {
    for (int j = 0; j < kShape.points_across(); ++j) table[i][j] = kShape.point_at(i, j);
  }
  return table;
}();

/// The first output of each tile in turn. Dividing to find it would cost as much as a thin tile.
class TileWalk {
 public:
  TileWalk(const Window& window, int64_t tile, int64_t index)
      : window_(window),
        tile_(tile),
        across_(tiles_along(window.x, tile)),
        down_(tiles_along(window.y, tile)),
        image_(index / across_ / down_),
        row_(index / across_ % down_),
        column_(index % across_) {}

  int64_t image() const { return image_; }
  int64_t y() const { return first_output(window_.y, row_); }
  int64_t x() const { return first_output(window_.x, column_); }
  bool starts_row() const { return column_ == 0; }

  void advance() {
    if (++column_ < across_) return;
    column_ = 0;
    if (++row_ < down_) return;
    row_ = 0;
    ++image_;
  }

 private:
  int64_t first_output(const WindowAxis& axis, int64_t at) const {
    return axis.dilation == 1 ? at * tile_
                              : at / axis.dilation * axis.dilation * tile_ + at % axis.dilation;
  }

  const Window& window_;
  int64_t tile_;
  int64_t across_;
  int64_t down_;
  int64_t image_;
  int64_t row_;
  int64_t column_;
};

template <int kTile, int kStride>
void transform_filters(const float* filters, int64_t count, float* planes, int64_t step) {
  constexpr int kSide = TileShape{kTile, kStride}.points_across();
  for (int64_t at = 0; at < count; at += kLanes) {
    map_square<3, kSide, Transform<kTile, kStride>::filter>(
        [&](int i, int j) HWY_ATTR { return load(filters + (i * 3 + j) * count + at); },
        [&](int i, int j, Vec u)
            HWY_ATTR { store(u, planes + kPointAt<kTile, kStride>[i][j] * step + at); });
  }
}

template <int kTile, int kStride>
void transform_input(const Window& window, Rows<const float> input, int64_t ring_rows,
                     int64_t channels, const float* zeros, Range tiles, Planes planes) {
  constexpr int kSide = TileShape{kTile, kStride}.points_across();
  const WindowAxis y = window.y;
  const WindowAxis x = window.x;
  const auto transform = [&](int64_t tile, auto pixel) HWY_ATTR {
    for (int64_t vector = 0; vector * kLanes < channels; ++vector) {
      const int64_t channel = overlapping_start(vector, channels);
      float* to = planes.first.row(tile - tiles.begin) + channel * planes.spread;
      map_square<kSide, kSide, Transform<kTile, kStride>::input>(
          [&](int i, int j) HWY_ATTR { return load(pixel(i, j) + channel); },
          [&](int i, int j, Vec v)
              HWY_ATTR { store(v, to + kPointAt<kTile, kStride>[i][j] * planes.step); });
    }
  };
  // A row of tiles reads the same lines of the image. Those in the padding are null.
  const float* lines[kSide] = {};
  TileWalk corner(window, kTile, tiles.begin);
  for (int64_t tile = tiles.begin; tile < tiles.end; ++tile, corner.advance()) {
    if (tile == tiles.begin || corner.starts_row()) {
      for (int i = 0; i < kSide; ++i) {
        const int64_t at = y.position(corner.y(), i);
        const int64_t row = corner.image() * y.input + at;
        lines[i] = at < 0 || at >= y.input
                       ? nullptr
                       : input.row((ring_rows > 0 ? row % ring_rows : row) * x.input);
      }
    }
    const int64_t left = x.position(corner.x(), 0);
    const int64_t right = x.position(corner.x(), kSide - 1);
    if (lines[0] != nullptr && lines[kSide - 1] != nullptr && left >= 0 && right < x.input) {
      transform(tile,
                [&](int i, int j) { return lines[i] + (left + j * x.dilation) * input.stride; });
      continue;
    }
    const float* pixels[kSide][kSide];
    for (int i = 0; i < kSide; ++i) {
      for (int64_t j = 0, at = left; j < kSide; ++j, at += x.dilation) {
        const bool is_inside = lines[i] != nullptr && at >= 0 && at < x.input;
        pixels[i][j] = is_inside ? lines[i] + at * input.stride : zeros;
      }
    }
    transform(tile, [&](int i, int j) { return pixels[i][j]; });
  }
}

template <int kTile, int kStride>
void transform_output(const Window& window, Planes planes, int64_t channels, Range tiles,
                      const Epilogue& epilogue, Rows<float> output, int64_t first_pixel) {
  constexpr int kSide = TileShape{kTile, kStride}.sums_across();
  Activation activation = epilogue.activation;
  const Vec low = splat(activation.low());
  const Vec high = splat(activation.high());
  const float* slopes = activation.take_slopes();
  const int64_t width = window.x.output;
  // In pixels, between the outputs of a tile.
  const int64_t across = window.x.dilation;
  const int64_t down = window.y.dilation * width;
  const auto outputs_within = [](int64_t length, int64_t dilation) {
    return std::min<int64_t>(kTile, dilation == 1 ? length : ceil_div(length, dilation));
  };
  TileWalk corner(window, kTile, tiles.begin);
  for (int64_t tile = tiles.begin; tile < tiles.end; ++tile, corner.advance()) {
    if (corner.y() >= window.y.output || corner.x() >= width) continue;
    const int64_t rows = outputs_within(window.y.output - corner.y(), window.y.dilation);
    const int64_t columns = outputs_within(width - corner.x(), across);
    const int64_t first =
        (corner.image() * window.y.output + corner.y()) * width + corner.x() - first_pixel;
    for (int64_t vector = 0; vector * kLanes < channels; ++vector) {
      const int64_t channel = overlapping_start(vector, channels);
      const float* from = planes.first.row(tile - tiles.begin) + channel * planes.spread;
      const Vec bias = epilogue.bias != nullptr ? load(epilogue.bias + channel) : splat(0);
      const Vec slope = slopes != nullptr ? load(slopes + channel) : splat(1);
      const Rows<const float> residual = epilogue.residual.floats().from(first, channel);
      const Rows<float> to = output.from(first, channel);
      map_square<kSide, kTile, Transform<kTile, kStride>::output>(
          [&](int i, int j) HWY_ATTR { return load(from + (i * kSide + j) * planes.step); },
          [&](int i, int j, Vec y) HWY_ATTR {
            if (i >= rows || j >= columns) return;
            y = y + bias;
            if (residual.data != nullptr) y = y + load(residual.row(i * down + j * across));
            store(slopes != nullptr ? leaky_relu(y, slope) : clamp(y, low, high),
                  to.row(i * down + j * across));
          });
    }
    if (!activation.needs_own_pass()) continue;
    for (int64_t i = 0; i < rows; ++i) {
      const Rows<float> line = {output.row(first + i * down), output.stride * across};
      activate(activation, line, line, columns, channels);
    }
  }
}

auto filters_function(TileShape tile) {
  return tile.stride == 2    ? transform_filters<2, 2>
         : tile.outputs == 2 ? transform_filters<2, 1>
                             : transform_filters<4, 1>;
}
auto input_function(TileShape tile) {
  return tile.stride == 2    ? transform_input<2, 2>
         : tile.outputs == 2 ? transform_input<2, 1>
                             : transform_input<4, 1>;
}
auto output_function(TileShape tile) {
  return tile.stride == 2    ? transform_output<2, 2>
         : tile.outputs == 2 ? transform_output<2, 1>
                             : transform_output<4, 1>;
}

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

void transform_filters(TileShape tile, const float* filters, int64_t count, float* planes,
                       int64_t step) {
  SMALTI_DISPATCH(filters_function)(tile)(filters, count, planes, step);
}

void transform_input(TileShape tile, const Window& window, Rows<const float> input,
                     int64_t ring_rows, int64_t channels, const float* zeros, Range tiles,
                     Planes planes) {
  SMALTI_DISPATCH(input_function)(tile)(window, input, ring_rows, channels, zeros, tiles, planes);
}

void transform_output(TileShape tile, const Window& window, Planes planes, int64_t channels,
                      Range tiles, const Epilogue& epilogue, Rows<float> output,
                      int64_t first_pixel) {
  SMALTI_DISPATCH(output_function)
  (tile)(window, planes, channels, tiles, epilogue, output, first_pixel);
}

}  // namespace smalti::kernels
#endif
