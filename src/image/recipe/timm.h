// The recipe in a config.json of timm's.
#pragma once

#include "image/recipe/recipe.h"

namespace smalti::image {

inline bool is_timm_config(const JsonValue& json) { return json.has("architecture"); }

/// As timm's create_transform makes it of resolve_data_config's defaults.
Recipe read_timm_config(const JsonValue& json);

}  // namespace smalti::image
