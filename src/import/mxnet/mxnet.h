// Reads a model that MXNet saved: a symbol in JSON, and a file of weights.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "import/imported_model.h"

namespace smalti::import {

/// Whether a file starts as either of MXNet's two does.
bool is_mxnet(std::string_view bytes);

/// If `weights` is empty, they are looked for beside `path`. If `outputs` names nodes, they replace
/// the symbol's own, and what they do not need may be missing or unsupported.
ImportedModel read_mxnet(const std::shared_ptr<const MappedFile>& file,
                         const std::optional<std::filesystem::path>& path,
                         std::filesystem::path weights, const std::vector<std::string>& outputs);

}  // namespace smalti::import
