// The three linear maps of Winograd's algorithm.
#pragma once

#include "kernels/activation.h"
#include "kernels/window.h"

namespace smalti::kernels {

/// A tile of 2 or 4 outputs a side with stride 1, or of 2 with stride 2.
///
/// Its inputs become as many points, whose products with the filter's are added up into sums. With
/// stride 1 each sum has one point. With stride 2, the five along an axis make sums of 2, 1 and 2.
struct TileShape {
  int outputs;
  int stride;

  constexpr int points_across() const { return (outputs - 1) * stride + 3; }
  constexpr int sums_across() const { return stride == 1 ? points_across() : 3; }
  constexpr int points() const { return points_across() * points_across(); }
  constexpr int sums() const { return sums_across() * sums_across(); }

  /// Points are numbered so that those of a sum are adjacent.
  constexpr Range points_of(int sum) const {
    const Range down = along_axis(sum / sums_across());
    const Range across = along_axis(sum % sums_across());
    const int64_t first = down.begin * points_across() + down.size() * across.begin;
    return {first, first + down.size() * across.size()};
  }
  constexpr int64_t point_at(int row, int column) const {
    const Range down = along_axis(sum_along_axis(row));
    const Range across = along_axis(sum_along_axis(column));
    return points_of(sum_along_axis(row) * sums_across() + sum_along_axis(column)).begin +
           (row - down.begin) * across.size() + column - across.begin;
  }

 private:
  constexpr int sum_along_axis(int point) const {
    return stride == 1 ? point : (point >= 2) + (point >= 3);
  }
  constexpr Range along_axis(int sum) const {
    return stride == 1 ? Range{sum, sum + 1} : Range{sum + (sum > 0), sum + 2 + (sum > 1)};
  }
};

/// A dilated convolution is `dilation` interleaved plain ones along each axis, and so are its
/// tiles.
inline int64_t tiles_along(const WindowAxis& axis, int64_t tile) {
  return axis.dilation * ceil_div(axis.output, tile * axis.dilation);
}

/// One matrix for each point or sum, `step` floats apart.
struct Planes {
  Rows<float> first;
  int64_t step;
  /// The vector that starts at channel c lies c * spread floats into its row.
  int64_t spread = 1;
};

/// Nine planes of `count` floats, a multiple of lanes(), to one plane for each point.
void transform_filters(TileShape tile, const float* filters, int64_t count, float* planes,
                       int64_t step);

/// Each of `tiles` becomes one row of every plane. `zeros` holds `channels` of them. For
/// `ring_rows`, see Convolution.
void transform_input(TileShape tile, const Window& window, Rows<const float> input,
                     int64_t ring_rows, int64_t channels, const float* zeros, Range tiles,
                     Planes planes);

/// From a plane for each sum to the outputs, with the epilogue. Both start at `first_pixel`.
void transform_output(TileShape tile, const Window& window, Planes planes, int64_t channels,
                      Range tiles, const Epilogue& epilogue, Rows<float> output,
                      int64_t first_pixel);

}  // namespace smalti::kernels
