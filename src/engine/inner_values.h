// The values between a model's inputs and its outputs, by name.
#pragma once

#include <map>

#include "import/imported_model.h"

namespace smalti::engine {

/// Makes these values the model's outputs. The graph need not have been checked.
void choose_outputs(import::ImportedModel& model, const std::vector<std::string>& names);

/// What a checked graph's nodes compute, in order. Inputs without a shape here have their declared
/// one, and a size that follows from a free axis is free too.
std::vector<ValueInfo> inner_values(const import::ImportedModel& model,
                                    const std::map<std::string, Shape>& shapes);

}  // namespace smalti::engine
