// Relieving a model's caller of inputs.
#pragma once

#include "import/imported_model.h"

namespace smalti::engine {

/// Drops those that no output depends on, unless they are `kept`.
void drop_unused_inputs(import::ImportedModel& model, const std::set<std::string>& kept = {});

/// Replaces the input "pixel_mask" of a DETR, if there is one, by ones for each of "pixel_values".
void fill_pixel_mask(import::ImportedModel& model);

}  // namespace smalti::engine
