#pragma once

#include <string_view>

#include "image/pixels.h"
#include "smalti/mosaic.h"

namespace smalti::mosaic {

/// Reads the bytes of a MosaicMagnifique cell shape, of version 7 or 8.
CellShape read_mcs(std::string_view file);

/// A view in which the first channel decides: the opacity if that varies. Throws unless these are
/// pixels.
image::Pixels as_mask(const Tensor& pixels, std::string_view name);

image::Pixels mask_of(const CellShape& shape);

/// The size at which tiles lose nothing to cells of this shape.
image::Size tile_size_for(const CellShape& shape, int64_t longer_side);

/// Decodes an image file as `read_mask` does.
Tensor decode_mask(std::string_view file);

}  // namespace smalti::mosaic
