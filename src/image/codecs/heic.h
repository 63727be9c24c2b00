// HEIC through libheif. That is loaded on first use, so neither a build nor a user needs it.
#pragma once

#include "image/codecs/decoder.h"

namespace smalti::image {

/// Whether the bytes begin as a HEIC file does.
bool is_heic(std::string_view file);

/// Throws UnsupportedError, which names the fix, if libheif is not installed.
std::unique_ptr<Decoder> open_heic(std::string_view file);

}  // namespace smalti::image
