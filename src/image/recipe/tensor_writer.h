// The last step of a recipe: from pixels to the tensor's values, channels and layout.
#pragma once

#include "image/pixels.h"
#include "image/recipe/recipe.h"
#include "image/recipe/tensor_format.h"

namespace smalti::image {

TensorFormat tensor_format_of(const Recipe& recipe);

/// Writes one whole sample: the pixels in `covered`, and the fill around it.
void write_tensor(const TensorFormat& format, const Pixels& pixels, const Region& covered,
                  void* out);

}  // namespace smalti::image
