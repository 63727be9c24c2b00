// What Ultralytics' exporter says of a model in its metadata.
#pragma once

#include "smalti/model_info.h"

namespace smalti::job::ultralytics {

/// Such as "detect". Empty for a model from elsewhere.
std::string task_of(const ModelInfo& model);
/// Empty if it gives none.
std::vector<std::string> class_names(const ModelInfo& model);
/// Whether the model has chosen its boxes itself, and gives their corners, scores and classes.
bool gives_final_boxes(const ModelInfo& model);

}  // namespace smalti::job::ultralytics
