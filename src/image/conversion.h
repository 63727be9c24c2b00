// From the samples that a file or an array has to opaque pixels of 8 bits.
#pragma once

#include <array>

#include "image/pixels.h"
#include "image/workspace.h"

namespace smalti::image {

/// Keeps the top 8 of the lowest `bits` in each 16-bit sample, whose bytes count as channels of
/// `wide`. Greater values are white. Alpha always has all 16.
Pixels narrowed(const Pixels& wide, int bits, Workspace& workspace);

/// Pixels without alpha come back as they are.
Pixels laid_on(const Pixels& pixels, std::array<uint8_t, 3> background, Workspace& workspace);

}  // namespace smalti::image
