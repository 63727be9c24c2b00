// Reads ONNX straight from the mapped file. Large weights stay there until they are packed.
#pragma once

#include <filesystem>
#include <optional>

#include "import/imported_model.h"

namespace smalti::import {

/// External data is looked for beside `path`, and refused without one.
ImportedModel read_onnx(std::shared_ptr<const MappedFile> file,
                        const std::optional<std::filesystem::path>& path);

}  // namespace smalti::import
