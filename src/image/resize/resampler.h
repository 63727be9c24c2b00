// Turning an image upright, resizing it and cropping it, in the time of resizing the crop alone.
//
// The bits are those of doing the three in turn. The source is never turned: its axes swap roles,
// a mirrored one gets mirrored taps, and only the small result is seen through a turned view.
#pragma once

#include <memory>

#include "image/orientation.h"
#include "image/resize/taps.h"
#include "image/workspace.h"

namespace smalti::image {

class Resampler {
 public:
  /// `resized` and `kept`, a part of it, are upright.
  Resampler(Size stored, Orientation orientation, Size resized, const Region& kept, Filter filter);

  /// The part of the stored image that is needed.
  Region source() const { return {x_->source, y_->source}; }

  /// From the pixels of source() to an upright view of the kept ones, valid as long as both the
  /// source and the workspace are.
  Pixels run(Pixels pixels, Workspace& workspace) const;

  // For a device that does the same.
  const Taps& x_taps() const { return *x_; }
  const Taps& y_taps() const { return *y_; }
  bool y_goes_first() const { return y_first_; }
  bool transposes() const { return transpose_; }

 private:
  // All along the stored axes.
  std::shared_ptr<const Taps> x_;
  std::shared_ptr<const Taps> y_;
  bool y_first_;
  bool transpose_;
};

}  // namespace smalti::image
