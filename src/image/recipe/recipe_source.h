// The ways in which a user names a recipe: a preset, a file, a folder, or inline JSON.
#pragma once

#include <string_view>

#include "image/recipe/recipe.h"

namespace smalti::image {

/// See Preprocess::parse. The result has been checked.
Recipe read_recipe(std::string_view source, std::string_view changes);

/// Whether it is inline JSON of Smalti's own options, with no preset for them to change.
bool is_list_of_options(std::string_view source);

}  // namespace smalti::image
