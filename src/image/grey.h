#pragma once

#include <cstdint>

#include "base/host_device.h"

namespace smalti::image {

/// The luma of ITU-R BT.601, in 16-bit fixed point.
SMALTI_HOST_DEVICE uint8_t grey_of(const uint8_t* rgb) {
  return static_cast<uint8_t>((rgb[0] * 19595 + rgb[1] * 38470 + rgb[2] * 7471 + 0x8000) >> 16);
}

}  // namespace smalti::image
