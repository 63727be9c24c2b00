// The warnings that the command and Python both give.
#pragma once

#include <span>

#include "smalti/mosaic.h"

namespace smalti::mosaic {

/// A line for each reason, with the count and the first `most_names` names.
std::vector<std::string> describe_skipped(std::span<const Skipped> skipped, size_t most_names);

std::string describe_enlarged(int64_t photos);

}  // namespace smalti::mosaic
