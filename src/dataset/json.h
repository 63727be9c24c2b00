#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "base/limits.h"

namespace smalti::dataset {

using Json = nlohmann::ordered_json;

/// Refuses deep nesting, as copying and printing a value recurse.
inline Json parse_json(std::string_view text) {
  return Json::parse(text, [](int depth, Json::parse_event_t, Json&) {
    check_limit(Limit::kNesting, depth, "the JSON");
    return true;
  });
}

}  // namespace smalti::dataset
