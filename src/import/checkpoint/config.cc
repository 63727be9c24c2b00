#include "import/checkpoint/config.h"

#include <algorithm>

#include "base/fail.h"

namespace smalti::import::checkpoint {
namespace {

constexpr int64_t kLargestCount = 1 << 20;

}  // namespace

std::vector<std::string> alternatives(std::string_view names) {
  std::vector<std::string> parts;
  for (size_t begin = 0, end = 0; begin <= names.size(); begin = end + 1) {
    end = std::min(names.find('|', begin), names.size());
    parts.emplace_back(names.substr(begin, end - begin));
  }
  return parts;
}

std::optional<JsonValue> Config::find(std::string_view keys) const {
  for (const JsonValue& object : objects_) {
    for (const std::string& key : alternatives(keys)) {
      if (auto value = object.find(key)) return value;
    }
  }
  return std::nullopt;
}

JsonValue Config::at(std::string_view keys) const {
  std::optional<JsonValue> value = find(keys);
  if (!value) fail("the config lacks \"{}\"", alternatives(keys).front());
  return std::move(*value);
}

Config Config::part(std::string_view key) const {
  std::vector<JsonValue> parts;
  for (const JsonValue& object : objects_) {
    // An older spelling, which transformers lets win.
    if (auto part = object.find(std::string(key) + "_dict"))
      parts.push_back(std::move(*part));
    else if (auto plain = object.find(key))
      parts.push_back(std::move(*plain));
  }
  return Config(std::move(parts));
}

bool Config::flag(std::string_view keys, bool otherwise) const {
  const std::optional<JsonValue> value = find(keys);
  return value ? value->boolean() : otherwise;
}

int64_t Config::count(std::string_view keys) const { return at(keys).integer(1, kLargestCount); }

JsonValue Config::item(std::string_view keys, size_t stage) const {
  const std::vector<JsonValue> items = at(keys).items();
  if (stage >= items.size()) at(keys).reject("an item for each stage");
  return items[stage];
}

int64_t Config::count(std::string_view keys, size_t stage) const {
  return item(keys, stage).integer(1, kLargestCount);
}

void Config::refuse(std::string_view key) const {
  if (flag(key)) fail<UnsupportedError>("the config's \"{}\" is not supported", key);
}

}  // namespace smalti::import::checkpoint
