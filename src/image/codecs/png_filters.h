// Undoing the filters that PNG applies to each row before compressing it.
#pragma once

#include <cstdint>

#include "smalti/image.h"

namespace smalti::image {

enum PngFilter : uint8_t { kPngNone, kPngSub, kPngUp, kPngAverage, kPngPaeth, kPngFilters };

/// Rows go in bands of this many, so those near the bottom edge may be slower.
constexpr int kPngBandRows = 16;

/// Restores the top left `size` pixels, of one to four bytes each, in place. Rows lie `step` apart
/// and each begins with a valid PngFilter. A row of zeros must come before the first.
void unfilter_png(uint8_t* rows, int64_t step, Size size, int pixel_bytes);

}  // namespace smalti::image
