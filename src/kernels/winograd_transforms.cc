#include "kernels/winograd_transforms.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/winograd_transforms.cc"
#include <hwy/foreach_target.h>

#include "kernels/winograd-inl.h"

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

struct Corner {
  int64_t image;
  int64_t y;
  int64_t x;
};

Corner corner_of(int64_t index, int64_t tile, const Window& window) {
  const int64_t across = tiles_along(window.x, tile);
  const int64_t down = tiles_along(window.y, tile);
  const auto start = [&](const WindowAxis& axis, int64_t at) {
    return axis.dilation == 1 ? at * tile
                              : at / axis.dilation * axis.dilation * tile + at % axis.dilation;
  };
  return {index / across / down, start(window.y, index / across % down),
          start(window.x, index % across)};
}

template <int kTile>
void transform_filters(const float* filters, int64_t count, float* planes, int64_t step) {
  constexpr int kSide = kTile + 2;
  for (int64_t at = 0; at < count; at += kLanes) {
    map_square<3, kSide, Transform<kTile>::filter>(
        [&](int i, int j) HWY_ATTR { return load(filters + (i * 3 + j) * count + at); },
        [&](int i, int j, Vec u) HWY_ATTR { store(u, planes + (i * kSide + j) * step + at); });
  }
}

template <int kTile>
void transform_input(const Window& window, Rows<const float> input, int64_t channels,
                     const float* zeros, Range tiles, Planes planes) {
  constexpr int kSide = kTile + 2;
  for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
    const Corner corner = corner_of(tile, kTile, window);
    const float* pixels[kSide][kSide];
    for (int i = 0; i < kSide; ++i) {
      const int64_t y = window.y.position(corner.y, i);
      for (int j = 0; j < kSide; ++j) {
        const int64_t x = window.x.position(corner.x, j);
        const bool inside = y >= 0 && y < window.y.input && x >= 0 && x < window.x.input;
        pixels[i][j] =
            inside ? input.row((corner.image * window.y.input + y) * window.x.input + x) : zeros;
      }
    }
    for (int64_t vector = 0; vector * kLanes < channels; ++vector) {
      const int64_t channel = overlapping_start(vector, channels);
      float* to = planes.first.row(tile - tiles.begin) + channel * planes.spread;
      map_square<kSide, kSide, Transform<kTile>::input>(
          [&](int i, int j) HWY_ATTR { return load(pixels[i][j] + channel); },
          [&](int i, int j, Vec v) HWY_ATTR { store(v, to + (i * kSide + j) * planes.step); });
    }
  }
}

template <int kTile>
void transform_output(const Window& window, Planes planes, int64_t channels, Range tiles,
                      const Epilogue& epilogue, Rows<float> output) {
  constexpr int kSide = kTile + 2;
  const Vec low = splat(epilogue.activation.low());
  const Vec high = splat(epilogue.activation.high());
  const int64_t width = window.x.output;
  // In pixels, between the outputs of a tile.
  const int64_t across = window.x.dilation;
  const int64_t down = window.y.dilation * width;
  for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
    const Corner corner = corner_of(tile, kTile, window);
    if (corner.y >= window.y.output || corner.x >= width) continue;
    const int64_t rows =
        std::min<int64_t>(kTile, ceil_div(window.y.output - corner.y, window.y.dilation));
    const int64_t columns = std::min<int64_t>(kTile, ceil_div(width - corner.x, across));
    const int64_t first = (corner.image * window.y.output + corner.y) * width + corner.x;
    for (int64_t vector = 0; vector * kLanes < channels; ++vector) {
      const int64_t channel = overlapping_start(vector, channels);
      const float* from = planes.first.row(tile - tiles.begin) + channel * planes.spread;
      const Vec bias = epilogue.bias != nullptr ? load(epilogue.bias + channel) : splat(0);
      const Rows<const float> residual = epilogue.residual.from(first, channel);
      const Rows<float> to = output.from(first, channel);
      map_square<kSide, kTile, Transform<kTile>::output>(
          [&](int i, int j) HWY_ATTR { return load(from + (i * kSide + j) * planes.step); },
          [&](int i, int j, Vec y) HWY_ATTR {
            if (i >= rows || j >= columns) return;
            y = y + bias;
            if (residual.data != nullptr) y = y + load(residual.row(i * down + j * across));
            store(clamp(y, low, high), to.row(i * down + j * across));
          });
    }
    if (!epilogue.activation.needs_own_pass()) continue;
    for (int64_t i = 0; i < rows; ++i) {
      const Rows<float> line = {output.row(first + i * down), output.stride * across};
      activate(epilogue.activation, line, line, columns, channels);
    }
  }
}

auto filters_function(int tile) { return tile == 2 ? transform_filters<2> : transform_filters<4>; }
auto input_function(int tile) { return tile == 2 ? transform_input<2> : transform_input<4>; }
auto output_function(int tile) { return tile == 2 ? transform_output<2> : transform_output<4>; }

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

void transform_filters(int tile, const float* filters, int64_t count, float* planes, int64_t step) {
  SMALTI_DISPATCH(filters_function)(tile)(filters, count, planes, step);
}

void transform_input(int tile, const Window& window, Rows<const float> input, int64_t channels,
                     const float* zeros, Range tiles, Planes planes) {
  SMALTI_DISPATCH(input_function)(tile)(window, input, channels, zeros, tiles, planes);
}

void transform_output(int tile, const Window& window, Planes planes, int64_t channels, Range tiles,
                      const Epilogue& epilogue, Rows<float> output) {
  SMALTI_DISPATCH(output_function)(tile)(window, planes, channels, tiles, epilogue, output);
}

}  // namespace smalti::kernels
#endif
