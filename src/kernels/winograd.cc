#include "kernels/winograd.h"

#include <algorithm>

#include "base/memory.h"
#include "kernels/winograd_transforms.h"

namespace smalti::kernels {
namespace {

int64_t count_tiles(const Window& window, int64_t tile) {
  return tiles_along(window.y, tile) * tiles_along(window.x, tile);
}

/// An odd number of cache lines, so that the planes fall into different cache sets.
int64_t plane_step(int64_t floats) { return round_up(floats, 32) + 16; }

}  // namespace

int Winograd::best_tile(const Window& window, int64_t in_channels, int64_t out_channels) {
  for (const WindowAxis& axis : {window.y, window.x}) {
    if (axis.kernel != 3 || axis.stride != 1) return 0;
  }
  if (std::min(in_channels, out_channels) < 16) return 0;

  // Costs are in multiply-adds.
  constexpr double kToFetchAWeight = 12;
  constexpr double kToTransformAValue = 12;
  const double pairs = static_cast<double>(in_channels) * static_cast<double>(out_channels);
  int best = 0;
  double least = 9 * pairs * std::max<double>(window.output_pixels(), kToFetchAWeight);
  for (const int tile : {2, 4}) {
    const auto tiles = static_cast<double>(count_tiles(window, tile));
    const double cost = (tile + 2) * (tile + 2) *
                        (pairs * std::max(tiles, kToFetchAWeight) +
                         kToTransformAValue * tiles * (in_channels + out_channels));
    if (cost < least) {
      least = cost;
      best = tile;
    }
  }
  return best;
}

Winograd::Winograd(int tile, const Window& window, int64_t in_channels, int64_t out_channels)
    : tile_(tile), window_(window), layout_(in_channels, out_channels) {
  // Every block streams all the weights, so blocks grow with them, even beyond L2.
  const int64_t least = lanes() == 16 ? 18 : 12;  // CPUs with AVX-512 have at least 1 MB of it
  block_ = packed_size() <= (256 << 10) ? least : packed_size() <= (1 << 20) ? 30 : 66;
}

void Winograd::pack(const void* filters, const float* scale, float* packed) const {
  const Panels direct(9 * layout_.depth(), layout_.columns());
  const int64_t widest = std::max(direct.width_of(0), direct.width_of(direct.count() - 1));
  const Memory taps(direct.depth() * widest * sizeof(float));
  for (int64_t panel = 0; panel < layout_.count(); ++panel) {
    direct.pack_filters(filters, 9, scale, panel, taps.data<float>());
    transform_filters(tile_, taps.data<float>(), layout_.depth() * layout_.width_of(panel),
                      packed + layout_.offset_of(panel), layout_.size());
  }
}

int64_t Winograd::tiles_per_image() const { return count_tiles(window_, tile_); }

size_t Winograd::scratch_bytes() const {
  const int64_t planes =
      plane_step(block_ * layout_.depth()) + plane_step(block_ * layout_.padded_columns());
  return (points() * planes + layout_.depth()) * sizeof(float);
}

void Winograd::run(Rows<const float> input, const float* packed, const Epilogue& epilogue,
                   Rows<float> output, Range tiles, Range panels, void* scratch) const {
  const int64_t channels = layout_.depth();
  const Range columns = layout_.columns_of(panels);
  const int64_t blocks = ceil_div(tiles.size(), block_);
  const int64_t most = ceil_div(tiles.size(), blocks);
  const Planes inputs = {{static_cast<float*>(scratch), channels}, plane_step(most * channels)};
  const Planes products = {{inputs.first.data + points() * inputs.step, layout_.padded_columns()},
                           plane_step(most * layout_.padded_columns())};
  float* zeros = products.first.data + points() * products.step;
  std::fill_n(zeros, channels, 0.0F);

  for (int64_t index = 0; index < blocks; ++index) {
    const Range part = share(tiles.size(), blocks, index);
    const Range block = {tiles.begin + part.begin, tiles.begin + part.end};
    transform_input(tile_, window_, input, channels, zeros, block, inputs);
    for (int64_t point = 0; point < points(); ++point) {
      gemm({.a = {inputs.first.from(0, point * inputs.step)},
            .rows = block.size(),
            .layout = layout_,
            .packed_b = packed + point * layout_.size(),
            .panels = panels,
            .c = products.first.from(0, point * products.step),
            .next_b = packed + (point + 1) % points() * layout_.size() +
                      layout_.offset_of(panels.begin)});
    }
    transform_output(tile_, window_, {products.first.from(0, columns.begin), products.step},
                     columns.size(), block, epilogue.from(0, columns.begin),
                     output.from(0, columns.begin));
  }
}

}  // namespace smalti::kernels
