// What a detector finds in a library's photos, so that their tiles can keep it.
#pragma once

#include "mosaic/library/tile.h"

namespace smalti::mosaic {

/// Throws unless both are given, or neither.
void check_detector(Crop crop, bool has_detector);

/// For each photo. One that cannot be read has none.
std::vector<std::vector<Found>> detect(const Photos& photos, const LibraryOptions& options,
                                       Ticker& ticker);

}  // namespace smalti::mosaic
