// Reading an image between its pixels, as deformable attention and optical flow do.
#pragma once

#include <cstdint>

namespace smalti::kernels {

struct Bilinear {
  /// Their positions are worked out in floats.
  static constexpr int64_t kMostPixels = 1 << 24;

  /// The image and y are channels-last. A point is its x and y, from -1 to 1 within the image.
  void sample(const float* image, const float* points, int64_t count, float* y) const;

  int64_t height;
  int64_t width;
  int64_t channels;
  /// Whether -1 and 1 are the centres of the outer pixels, and not their edges.
  bool aligns_corners;
  /// Otherwise there are zeros around the image.
  bool repeats_border;
};

}  // namespace smalti::kernels
