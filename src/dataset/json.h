#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "base/json.h"

namespace smalti::dataset {

using Json = nlohmann::ordered_json;

Json parse_json(std::string_view text);

}  // namespace smalti::dataset
