#include "kernels/conv/winograd.h"

#include <algorithm>

#include "base/os/memory.h"
#include "kernels/conv/winograd_compact.h"
#include "kernels/prefetch.h"

namespace smalti::kernels {
namespace {

int64_t count_tiles(const Window& window, int64_t tile) {
  return tiles_along(window.y, tile) * tiles_along(window.x, tile);
}

/// An odd number of cache lines, so that the planes fall into different cache sets.
int64_t plane_step(int64_t floats) { return round_up(floats, 32) + 16; }

/// With compact weights, for each pair of channels: the products, and the filter's transform.
int64_t compact_multiply_adds(int64_t tiles) {
  return ceil_div(tiles, kCompactGroup) * (36 * kCompactGroup + 64);
}

// Costs are in multiply-adds.
constexpr double kToFetchAWeight = 12;
constexpr double kToTransformAValue = 12;

double direct_cost(const Window& window, double pairs) {
  return 9 * pairs * std::max<double>(window.output_pixels(), kToFetchAWeight);
}

bool pays_with_stride_2(const Window& window, int64_t in_channels, int64_t out_channels) {
  // So small a saving is easily lost where arithmetic is cheap, and is unmeasured with AVX-512.
  if (lanes() == 16 || window.x.dilation != 1 || window.y.dilation != 1) return false;
  // A smaller saving would not be worth the larger weights.
  return Winograd::cost(2, window, in_channels, out_channels) <
         0.9 * direct_cost(window, static_cast<double>(in_channels) * out_channels);
}

}  // namespace

bool Winograd::suits_compact(const Window& window, int64_t batch, int64_t in_channels,
                             int64_t out_channels) {
  // Only AVX-512 has the registers, and multiplies so much faster than memory delivers.
  constexpr int64_t kMostTiles = 2 * kCompactGroup;
  constexpr int64_t kLeastPairs = 128 * 128;
  return lanes() == 16 && in_channels % 16 == 0 && out_channels % 16 == 0 &&
         in_channels * out_channels >= kLeastPairs && batch * count_tiles(window, 4) <= kMostTiles;
}

double Winograd::cost(int tile, const Window& window, int64_t in_channels, int64_t out_channels) {
  const TileShape shape = {tile, static_cast<int>(window.x.stride)};
  const int64_t tiles = count_tiles(window, tile);
  double each = shape.points() * std::max<double>(tiles, kToFetchAWeight);
  if (tile == 4 && suits_compact(window, 1, in_channels, out_channels)) {
    each = std::min<double>(each, compact_multiply_adds(tiles));
  }
  // With stride 2, the transforms only add and copy.
  const double values = shape.points() * in_channels + shape.sums() * out_channels;
  return each * in_channels * out_channels + kToTransformAValue / shape.stride * values * tiles;
}

int Winograd::best_tile(const Window& window, int64_t in_channels, int64_t out_channels) {
  for (const WindowAxis& axis : {window.y, window.x}) {
    if (axis.kernel != 3 || axis.stride > 2 || axis.stride != window.x.stride) return 0;
  }
  if (std::min(in_channels, out_channels) < 16) return 0;
  if (window.x.stride == 2) return pays_with_stride_2(window, in_channels, out_channels) ? 2 : 0;

  const double pairs = static_cast<double>(in_channels) * static_cast<double>(out_channels);
  int best = 0;
  double least = direct_cost(window, pairs);
  for (const int tile : {2, 4}) {
    if (const double with_tile = cost(tile, window, in_channels, out_channels); with_tile < least) {
      least = with_tile;
      best = tile;
    }
  }
  return best;
}

Winograd::Winograd(int tile, bool is_compact, const Window& window, int64_t in_channels,
                   int64_t out_channels, int64_t ring_rows)
    : tile_{tile, static_cast<int>(window.x.stride)},
      is_compact_(is_compact),
      window_(window),
      ring_rows_(ring_rows),
      layout_(in_channels, out_channels) {
  // Every block streams all the weights, so blocks grow with them, even beyond L2.
  const int64_t least = lanes() == 16 ? 18 : 12;  // CPUs with AVX-512 have at least 1 MB of it
  block_ = packed_size() <= (256 << 10) ? least : packed_size() <= (1 << 20) ? 30 : 66;
  if (tile_.stride == 2) block_ = std::max<int64_t>(block_, 30);  // its tiles have less to do
  if (is_compact) block_ = 2 * kCompactGroup;
}

void Winograd::pack(const void* filters, const float* scale, Range panels, float* packed) const {
  const Panels direct(9 * layout_.depth(), layout_.columns());
  const int64_t widest = std::max(direct.width_of(0), direct.width_of(direct.count() - 1));
  const Memory taps(direct.depth() * widest * sizeof(float));
  const Memory points(
      tile_.stride == 1 ? 0 : tile_.points() * layout_.depth() * widest * sizeof(float));
  for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
    direct.pack_filters(filters, 9, scale, panel, taps.data<float>());
    const int64_t depth = layout_.depth();
    const int64_t width = layout_.width_of(panel);
    if (tile_.stride == 2) {
      // The points of a sum make one deeper matrix.
      transform_filters(tile_, taps.data<float>(), depth * width, points.data<float>(),
                        depth * width);
      for (int sum = 0; sum < tile_.sums(); ++sum) {
        const Range part = tile_.points_of(sum);
        std::copy_n(points.data<float>() + part.begin * depth * width, part.size() * depth * width,
                    packed + part.begin * layout_.size() + part.size() * layout_.offset_of(panel));
      }
      continue;
    }
    if (!is_compact_) {
      transform_filters(tile_, taps.data<float>(), depth * width, packed + layout_.offset_of(panel),
                        layout_.size());
      continue;
    }
    for (int64_t column = 0; column < width; column += lanes()) {
      float* to = packed + 9 * (layout_.offset_of(panel) + column * depth);
      for (int64_t tap = 0; tap < 9; ++tap) {
        copy_matrix(4, taps.data<float>() + tap * depth * width + column, {width, 1},
                    to + tap * lanes(), {9 * lanes(), 1}, depth, lanes());
      }
    }
  }
}

int64_t Winograd::tiles_per_image() const { return count_tiles(window_, tile_.outputs); }

int64_t Winograd::inputs_size(int64_t tiles) const {
  return tile_.stride == 1 ? tile_.points() * plane_step(tiles * layout_.depth())
                           : tiles * plane_step(tile_.points() * layout_.depth());
}

Planes Winograd::input_planes(int64_t tiles, float* scratch) const {
  const int64_t depth = layout_.depth();
  if (tile_.stride == 1) return {{scratch, depth}, plane_step(tiles * depth)};
  // Side by side, so that the points of a sum make one longer row.
  return {{scratch, plane_step(tile_.points() * depth)}, depth};
}

size_t Winograd::scratch_bytes() const {
  const int64_t sums = tile_.sums() * plane_step(block_ * layout_.padded_columns());
  return (inputs_size(block_) + sums + layout_.depth()) * sizeof(float);
}

int64_t Winograd::corner_of(int64_t tile, int64_t height, int64_t width) const {
  const int64_t side = tile_.outputs;
  const int64_t across = tiles_along(window_.x, side), down = tiles_along(window_.y, side);
  const int64_t row = tile / across;
  return (row / down * height + row % down * side) * width + tile % across * side;
}

void Winograd::multiply(Rows<const float> input, const float* zeros, const float* packed,
                        Range tiles, Range panels, float* scratch, Planes products,
                        FunctionRef<void(int sum)> meanwhile) const {
  const Planes inputs = input_planes(tiles.size(), scratch);
  transform_input(tile_, window_, input, ring_rows_, layout_.depth(), zeros, tiles, inputs);
  for (int sum = 0; sum < tile_.sums(); ++sum) {
    meanwhile(sum);
    const Range points = tile_.points_of(sum);
    const Range next = tile_.points_of((sum + 1) % tile_.sums());
    gemm({.a = {inputs.first.from(0, points.begin * inputs.step)},
          .rows = tiles.size(),
          .layout = layout_.deepened(points.size()),
          .packed_b = packed + points.begin * layout_.size(),
          .panels = panels,
          .c = products.first.from(0, sum * products.step),
          .next_b = packed + next.begin * layout_.size() +
                    next.size() * layout_.offset_of(panels.begin)});
  }
}

void Winograd::multiply_in_groups(Rows<const float> input, const float* zeros, const float* packed,
                                  Range tiles, Range panels, float* scratch,
                                  Planes products) const {
  const int64_t depth = layout_.depth();
  for (int64_t first = 0; first < tiles.size(); first += kCompactGroup) {
    float* inputs = scratch + first * tile_.points() * depth;
    const int64_t count = std::min(kCompactGroup, tiles.size() - first);
    if (count < kCompactGroup) std::fill_n(inputs, kCompactGroup * tile_.points() * depth, 0.0F);
    transform_input(tile_, window_, input, ring_rows_, depth, zeros,
                    {tiles.begin + first, tiles.begin + first + count}, compact_inputs(inputs));
  }
  multiply_compact({.inputs = scratch,
                    .groups = ceil_div(tiles.size(), kCompactGroup),
                    .depth = depth,
                    .columns = layout_.columns_of(panels),
                    .filters = packed,
                    .products = products});
}

void Winograd::run(Rows<const float> input, const float* packed, const Epilogue& epilogue,
                   Rows<float> output, Range tiles, Range panels, void* scratch,
                   int64_t first_pixel) const {
  const Range columns = layout_.columns_of(panels);
  const int64_t unit = is_compact_ ? kCompactGroup : 1;
  const int64_t units = ceil_div(tiles.size(), unit);
  const int64_t blocks = ceil_div(tiles.size(), block_);
  const int64_t most = ceil_div(units, blocks) * unit;
  auto* inputs = static_cast<float*>(scratch);
  const Planes products = {{inputs + inputs_size(most), layout_.padded_columns()},
                           plane_step(most * layout_.padded_columns())};
  float* zeros = products.first.data + tile_.sums() * products.step;
  std::fill_n(zeros, layout_.depth(), 0.0F);

  const WindowAxis y = window_.y, x = window_.x;
  const bool is_far = tile_.stride == 1 && y.dilation * x.dilation == 1 &&
                      window_.output_pixels() * (layout_.depth() + columns.size()) > kFarFloats;

  for (int64_t index = 0; index < blocks; ++index) {
    const Range part = share(units, blocks, index);
    const Range block = {tiles.begin + part.begin * unit,
                         std::min(tiles.begin + part.end * unit, tiles.end)};
    if (is_compact_) {
      multiply_in_groups(input, zeros, packed, block, panels, inputs, products);
    } else {
      // The transforms would wait for a large image's memory, which the products leave idle. So
      // those fetch where this block's outputs go, and the next one's inputs.
      const int64_t out = corner_of(block.begin, y.output, x.output) - first_pixel;
      const int64_t in = corner_of(block.end, y.input, x.input) + y.position(0, 2) * x.input;
      const int64_t side = tile_.outputs, pixels = ceil_div(block.size() * side, tile_.sums());
      multiply(input, zeros, packed, block, panels, inputs, products, [&](int sum) {
        if (!is_far || sum * pixels >= block.size() * side) return;
        for (int64_t line = 0; line < side; ++line) {
          const int64_t at = out + line * x.output + sum * pixels;
          prefetch_rows(output.from(at, columns.begin), pixels, columns.size());
          if (epilogue.residual.data != nullptr)
            prefetch_rows(epilogue.residual.from(at, columns.begin), pixels, columns.size());
          prefetch_rows(input.from(in + line * x.input + sum * pixels, 0), pixels, layout_.depth());
        }
      });
    }
    transform_output(tile_, window_, {products.first.from(0, columns.begin), products.step},
                     columns.size(), block, epilogue.from(0, columns.begin),
                     output.from(0, columns.begin), first_pixel);
  }
}

}  // namespace smalti::kernels
