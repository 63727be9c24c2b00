// What can be known of a mosaic before its library is read, so that a mistake is refused at once.
#pragma once

#include "mosaic/grid/grid.h"

namespace smalti::mosaic {

/// Each throws if an option is out of range, or two do not go together.
void check_options(const Options& options);
void check_options(const RenderOptions& options);

/// Throws if an option is invalid, or does not fit the target.
Grid lay_grid(const Tensor& target, const Options& options);

/// Where the mosaic's picture lies. Throws if an option is invalid.
struct Canvas {
  Canvas(const Grid& grid, const RenderOptions& options);

  Size size;
  /// Its pixels for one of the target's.
  double scale;
};

}  // namespace smalti::mosaic
