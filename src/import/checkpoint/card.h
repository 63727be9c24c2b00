#pragma once

#include "base/json_value.h"
#include "import/imported_model.h"

namespace smalti::import::checkpoint {

/// What a folder's config and its model's outputs say of how to use it.
Card card_of(const std::filesystem::path& folder, const JsonValue& config,
             const std::vector<ValueInfo>& outputs);

}  // namespace smalti::import::checkpoint
