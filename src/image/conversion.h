// From the samples that a file or an array has to opaque pixels of 8 bits.
#pragma once

#include <array>

#include "image/pixels.h"
#include "image/workspace.h"

namespace smalti::image {

/// RGBA for each index.
using Palette = std::array<std::array<uint8_t, 4>, 256>;
Palette black_palette();
Pixels looked_up(const Pixels& indices, const Palette& palette, Workspace& workspace);

/// From `count` samples of 1, 2, 4 or 8 bits, the first in the high bits, to a byte each.
void unpack_bits(const uint8_t* packed, int bits, int64_t count, uint8_t* out);

/// In place, from CMYK that is inverted, as Adobe's programs store it, to RGB and a spare channel.
void inks_to_rgb(uint8_t* pixel, int64_t count);

/// Grey of int32 or float32, whose bytes count as channels. As in Pillow, it is not scaled.
Pixels clipped(const Pixels& wide, DType dtype, Workspace& workspace);

/// Keeps the top 8 of the lowest `bits` in each 16-bit sample, whose bytes count as channels of
/// `wide`. Greater values are white. Alpha always has all 16.
Pixels narrowed(const Pixels& wide, int bits, Workspace& workspace);

/// Pixels without alpha come back as they are.
Pixels laid_on(const Pixels& pixels, std::array<uint8_t, 3> background, Workspace& workspace);

}  // namespace smalti::image
