// Recipes from the preprocessor_config.json files of Hugging Face's transformers.
#pragma once

#include <filesystem>

#include "base/json_value.h"
#include "image/recipe/recipe.h"

namespace smalti::image {

bool is_hugging_face_config(const JsonValue& json);

/// The recipe that gives the tensors of the processor's Pillow backend. Its size is left empty
/// where the processor's depends on the image. `file` is where the JSON came from, or empty.
Recipe read_hugging_face_config(const JsonValue& json, const std::filesystem::path& file,
                                bool may_vary);

}  // namespace smalti::image
