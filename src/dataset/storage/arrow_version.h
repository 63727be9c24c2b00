#pragma once

#include <arrow/config.h>

#include <string>

namespace smalti::dataset {

/// Of the copy of Arrow that this process has loaded.
inline std::string arrow_version() { return arrow::GetBuildInfo().version_string; }

}  // namespace smalti::dataset
