// The pixels that a cell covers, as runs along its rows.
#pragma once

#include <span>
#include <vector>

#include "image/pixels.h"

namespace smalti::mosaic {

using image::Pixels;
using image::Region;
using image::Size;

/// Whether a mask is on at this pixel.
inline bool is_on(const uint8_t* pixel) { return *pixel > 127; }

class Outline {
 public:
  Outline() = default;
  explicit Outline(const Pixels& mask);

  /// Covers each pixel that any part of this one falls in, so that neighbours leave no gaps. The
  /// size is rounded up.
  Outline scaled(double width, double height) const;

  Size size() const { return size_; }
  /// From left to right.
  std::span<const Range> row(int64_t y) const {
    return {runs_.data() + starts_[y], runs_.data() + starts_[y + 1]};
  }
  /// Whether any of its pixels is in the region, which may reach past it.
  bool meets(const Region& region) const;
  bool operator==(const Outline& other) const;

 private:
  Size size_;
  std::vector<Range> runs_;
  std::vector<int64_t> starts_ = {0};
};

/// Rounds up, but not for the error of a few multiplications.
int64_t whole_pixels(double length);

Range overlap(Range a, Range b);

}  // namespace smalti::mosaic
