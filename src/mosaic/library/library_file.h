// A saved library: a Parquet table with a PNG for each tile, and what leads back to its original.
#pragma once

#include "mosaic/library/tile.h"

namespace smalti::mosaic {

/// Throws unless it ends in .parquet.
void check_library_name(const std::filesystem::path& path);

void write_library(const std::filesystem::path& path, bool overwrite, const Tiles& tiles, Size size,
                   Ticker& ticker);

/// The size of the tiles, if these photos are a saved library. Throws if its version is unknown.
std::optional<Size> saved_tile_size(const Photos& photos);

/// Points tiles that were made from each row of a saved library at its originals: among those
/// given, or else in the library's own folder. A file cannot lead anywhere else.
void link_originals(const Photos& saved, const std::optional<Dataset>& originals,
                    std::span<Tile> tiles);

/// Throws if `output` would replace a photo that the tiles come from, or become one. A saved
/// library is all in memory, so it may be saved over.
void check_apart(const Tiles& tiles, const std::filesystem::path& output);

}  // namespace smalti::mosaic
