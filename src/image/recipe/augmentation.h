// The random choices of a training recipe, for one image.
#pragma once

#include "image/pixels.h"
#include "image/recipe/recipe.h"
#include "smalti/preprocess.h"

namespace smalti::image {

struct Augmentation {
  Augmentation(const Recipe& recipe, Size upright, const Draw& draw);

  /// The crop, in a smaller rendering of the image.
  Region crop_of(Size reduced) const;

  Size image;
  /// All of the image, unless the fit is a random crop.
  Region crop;
  bool flip;
};

}  // namespace smalti::image
