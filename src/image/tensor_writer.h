// The last step of a recipe: from pixels to the tensor's values, channels and layout.
//
// A channel has only 256 possible values, so they are worked out once, with the very operations
// that torchvision and transformers use, and then looked up.
#pragma once

#include <array>

#include "image/pixels.h"
#include "image/recipe.h"

namespace smalti::image {

class TensorWriter {
 public:
  explicit TensorWriter(const Recipe& recipe);

  /// Writes one whole sample: the pixels in `covered`, and the fill around it.
  void write(const Pixels& pixels, const Region& covered, void* out) const;

 private:
  struct Channel {
    /// In RGB.
    int source;
    /// The bits of elements, whatever their type.
    uint32_t fill;
    std::array<uint32_t, 256> values;
  };

  template <class Bits>
  void write_as(const Pixels& pixels, const Region& covered, Bits* out) const;

  Size size_;
  DType dtype_;
  std::vector<Channel> channels_;
  // In elements.
  int64_t channel_step_;
  int64_t pixel_step_;
};

}  // namespace smalti::image
