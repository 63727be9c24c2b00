// Opening files as a dataset: list them, decide their format, choose the split, and describe it.
#pragma once

#include "dataset/source.h"

namespace smalti::dataset {

/// Relative paths start at `base`, which is absolute.
std::shared_ptr<Source> open_files(const std::vector<std::filesystem::path>& named,
                                   const DatasetOptions& options,
                                   const std::filesystem::path& base);

/// Takes DatasetOptions::schema.
void declare_fields(const std::vector<Field>& fields, Contents& contents);

}  // namespace smalti::dataset
