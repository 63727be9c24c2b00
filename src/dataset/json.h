#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "base/json.h"

namespace smalti::dataset {

using Json = nlohmann::ordered_json;

inline Json parse_json(std::string_view text) { return parse_json_as<Json>(text); }

}  // namespace smalti::dataset
