#pragma once

#include "import/imported_model.h"
#include "smalti/model.h"

namespace smalti {

/// For a graph that comes from no file.
Model model_of(import::ImportedModel imported, const LoadOptions& options);

}  // namespace smalti
