// From a checkpoint's config.json to the family that builds it.
#pragma once

#include "import/checkpoint/families/families.h"

namespace smalti::import::checkpoint {

struct Architecture {
  Family family;
  Config config;
  /// How many weights lie before the classifier, if that is known. The weights of timm's models
  /// decide which layers there are, so only this shows that a whole layer is missing.
  std::optional<int64_t> weights;
};

bool is_from_timm(const JsonValue& config);
/// timm's name for the architecture, or transformers' model_type.
std::string architecture_name(const JsonValue& config);
bool is_known(const JsonValue& config);
/// It must be known. Throws if the config asks for what its family cannot do.
Architecture architecture_of(const JsonValue& config);

}  // namespace smalti::import::checkpoint
