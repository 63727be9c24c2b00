// Where a recipe puts an image of a given size in its tensor.
#pragma once

#include "image/pixels.h"
#include "image/recipe/recipe.h"

namespace smalti::image {

struct Placement {
  /// Throws if the resized image would pass the limit on pixels.
  Placement(const Recipe& recipe, Size upright);

  Size resized;
  /// The part of the resized image that shows, and where it lies in the tensor.
  Region kept;
  Region covered;
};

}  // namespace smalti::image
