// Labels from the folders that images lie in, as torchvision's ImageFolder gives them.
#pragma once

#include <set>

#include "dataset/opening/splits.h"

namespace smalti::dataset {

/// For each image, the first folder below its split's, or below the top, or nothing. A folder that
/// only wraps all the others is passed over. Adds the classes of all splits to `classes`, those
/// with no image too, so that all splits number them alike.
std::vector<std::string_view> classes_of(std::span<const std::string_view> names,
                                         const Splits& splits,
                                         const std::vector<std::string>& empty_folders,
                                         std::set<std::string>& classes);

}  // namespace smalti::dataset
