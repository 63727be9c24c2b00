#pragma once

#include <algorithm>
#include <cstdint>

#include "base/host_device.h"

namespace smalti::mosaic {

/// Turns the hue of HSV, which walks round six edges of the colour cube, each `chroma` levels long.
SMALTI_HOST_DEVICE void turn_hue(const uint8_t* rgb, int degrees, uint8_t* out) {
  const int red = rgb[0], green = rgb[1], blue = rgb[2];
  const int low = std::min({red, green, blue}), high = std::max({red, green, blue});
  const int chroma = high - low;
  const int hue = high == red     ? 6 * chroma + green - blue
                  : high == green ? 2 * chroma + blue - red
                                  : 4 * chroma + red - green;
  const int turned = hue + (degrees * chroma + 30) / 60;
  for (int channel = 0; channel < 3; ++channel) {
    const int along = chroma == 0 ? 0 : (turned + (5 - 2 * channel) * chroma) % (6 * chroma);
    out[channel] = high - std::max(std::min({along, 4 * chroma - along, chroma}), 0);
  }
}

}  // namespace smalti::mosaic
