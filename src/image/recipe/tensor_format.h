#pragma once

#include <cstdint>

namespace smalti::image {

/// How pixels become a tensor's elements, as plain data that a device can copy.
///
/// A channel has only 256 possible values, so they are worked out once, with the very operations
/// that torchvision and transformers use, and then looked up.
struct TensorFormat {
  struct Channel {
    /// In RGB.
    int source;
    /// The bits of elements, whatever their type.
    uint32_t fill;
    uint32_t values[256];
  };

  int64_t width;
  int64_t height;
  int channel_count;
  int element_bytes;
  // In elements.
  int64_t channel_step;
  int64_t pixel_step;
  Channel channels[3];
};

}  // namespace smalti::image
