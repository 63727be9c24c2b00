// A folder as timm and transformers save one: config.json, and weights in safetensors.
#pragma once

#include <filesystem>

#include "import/checkpoint/safetensors.h"
#include "import/imported_model.h"

namespace smalti::import {

/// Tells such a folder from a dataset's.
bool is_checkpoint_folder(const std::filesystem::path& path);
/// Whether this config.json is of a family that is built from its weights.
bool is_known_checkpoint(std::string_view config);

/// A folder of another family runs from its ONNX file, if it has one.
ImportedModel read_checkpoint(const std::filesystem::path& folder);

/// The model alone, with no card or files.
ImportedModel build_checkpoint(std::string_view config, checkpoint::Weights weights);

}  // namespace smalti::import
