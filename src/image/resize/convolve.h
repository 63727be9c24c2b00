// The two passes of a resize. Each reads the pixels that Taps::source names, unturned, and writes
// dense pixels. Neither touches a byte outside those.
#pragma once

#include "image/pixels.h"
#include "image/resize/taps.h"
#include "image/workspace.h"

namespace smalti::image {

/// Changes the width to taps.outputs().
void convolve_x(const Pixels& source, const Taps& taps, uint8_t* out, Workspace& workspace);

/// Changes the height to taps.outputs().
void convolve_y(const Pixels& source, const Taps& taps, uint8_t* out);

}  // namespace smalti::image
