#include "image/resize/resampler.h"

#include "image/resize/convolve.h"

namespace smalti::image {
namespace {

/// The first pass rounds to bytes, so the order shows in the result. This is Pillow 13's rule.
bool height_goes_first(Size from, Size to) {
  const int64_t rows_lost = from.height - to.height;
  return rows_lost > 0 && rows_lost > 2 * (from.width - to.width);
}

}  // namespace

Resampler::Resampler(Size stored, Orientation orientation, Size resized, const Region& kept,
                     Filter filter)
    : y_first_(height_goes_first(orientation.turn(stored), resized) != orientation.transpose),
      transpose_(orientation.transpose) {
  const Size to = orientation.turn(resized);
  const auto [x, y] = transpose_ ? Region{kept.y, kept.x} : kept;
  x_ = taps_for({stored.width, to.width, x.begin, x.end, filter, orientation.mirror_x});
  y_ = taps_for({stored.height, to.height, y.begin, y.end, filter, orientation.mirror_y});
}

Pixels Resampler::run(Pixels pixels, Workspace& workspace) const {
  for (const Workspace::Use pass : {Workspace::kFirstPass, Workspace::kSecondPass}) {
    const bool along_y = (pass == Workspace::kFirstPass) == y_first_;
    const Taps& taps = along_y ? *y_ : *x_;
    if (taps.is_identity) continue;
    Size size = pixels.size;
    (along_y ? size.height : size.width) = taps.outputs();
    uint8_t* out = workspace.buffer(pass, size.width * size.height * pixels.channels);
    if (along_y) {
      convolve_y(pixels, taps, out);
    } else {
      convolve_x(pixels, taps, out, workspace);
    }
    pixels = {out, size, pixels.channels};
  }
  return Orientation{.transpose = transpose_}.turn(pixels);
}

}  // namespace smalti::image
