#pragma once

#include <string>
#include <vector>

#include "base/json_value.h"

namespace smalti::import::checkpoint {

/// What a model's weights do not tell, under the names that transformers gives it.
class Config {
 public:
  /// A key is looked for in each object in turn, so the last holds the defaults.
  explicit Config(std::vector<JsonValue> objects) : objects_(std::move(objects)) {}

  /// `keys` may be several, with bars between them. The first that is present counts.
  std::optional<JsonValue> find(std::string_view keys) const;
  JsonValue at(std::string_view keys) const;
  /// That of a part of the model, such as "vision_config".
  Config part(std::string_view key) const;

  bool flag(std::string_view keys, bool otherwise = false) const;
  /// From 1 up.
  int64_t count(std::string_view keys) const;
  /// The same for one stage, from a list with an item for each.
  int64_t count(std::string_view keys, size_t stage) const;
  JsonValue item(std::string_view keys, size_t stage) const;
  /// Refuses a model that has this option on.
  void refuse(std::string_view key) const;

 private:
  std::vector<JsonValue> objects_;
};

/// The parts of "a|b|c".
std::vector<std::string> alternatives(std::string_view names);

}  // namespace smalti::import::checkpoint
