// The three linear maps of Winograd's algorithm, for tiles of 2 or 4 outputs a side.
#pragma once

#include "kernels/activation.h"
#include "kernels/window.h"

namespace smalti::kernels {

/// A dilated convolution is `dilation` interleaved plain ones along each axis, and so are its
/// tiles.
inline int64_t tiles_along(const WindowAxis& axis, int64_t tile) {
  return axis.dilation * ceil_div(axis.output, tile * axis.dilation);
}

/// One matrix for each point, `step` floats apart.
struct Planes {
  Rows<float> first;
  int64_t step;
  /// The vector that starts at channel c lies c * spread floats into its row.
  int64_t spread = 1;
};

/// Nine planes of `count` floats, a multiple of lanes(), to one plane for each point.
void transform_filters(int tile, const float* filters, int64_t count, float* planes, int64_t step);

/// Each of `tiles` becomes one row of every plane. `zeros` holds `channels` of them.
void transform_input(int tile, const Window& window, Rows<const float> input, int64_t channels,
                     const float* zeros, Range tiles, Planes planes);

/// The reverse, with the epilogue.
void transform_output(int tile, const Window& window, Planes planes, int64_t channels, Range tiles,
                      const Epilogue& epilogue, Rows<float> output);

}  // namespace smalti::kernels
