// A mosaic in a browser, which zooms from the whole picture in to each photo.
#pragma once

#include "mosaic/arrangement.h"

namespace smalti {
class File;
}

namespace smalti::mosaic {

bool is_page(const std::filesystem::path& path);

/// Throws unless such a picture can be saved under this name.
void check_output(const std::filesystem::path& path, Size size, const RenderOptions& picture,
                  const SaveOptions& file);

/// What page/viewer.js draws, as JSON: each cell's box, outline and tile, and the tiles' names.
std::string layout_of(const Mosaic& mosaic);

/// A JPEG of a tile, from its original where that has more detail.
std::string photo_of(const Mosaic& mosaic, int32_t tile, const Control& control);

SaveSummary write_page(const Mosaic& mosaic, const RenderOptions& options, int quality,
                       const Control& control, File& file);

}  // namespace smalti::mosaic
