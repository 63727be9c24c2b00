#include "dataset/json.h"

namespace smalti::dataset {

Json parse_json(std::string_view text) { return parse_json_as<Json>(text); }

}  // namespace smalti::dataset
