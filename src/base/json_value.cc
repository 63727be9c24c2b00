#include "base/json_value.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/json.h"
#include "base/os/mapped_file.h"

namespace smalti {

using Json = nlohmann::json;

JsonValue::JsonValue(std::shared_ptr<const Json> json, std::string name)
    : json_(std::move(json)), name_(std::move(name)) {}

JsonValue JsonValue::parse_object(std::string_view text) {
  try {
    JsonValue value(std::make_shared<Json>(parse_json_as<Json>(text)), "JSON");
    if (!value.is_object()) value.reject("an object");
    value.name_.clear();
    return value;
  } catch (const Json::exception& error) {
    fail_as_invalid_json(error);
  }
}

JsonValue JsonValue::read_object(const std::filesystem::path& path) {
  const MappedFile file(path);
  try {
    return parse_object(file.bytes());
  } catch (const Error&) {
    rethrow_at(path.string());
  }
}

std::vector<std::string> JsonValue::keys() const {
  std::vector<std::string> keys;
  for (const auto& member : json_->items()) keys.push_back(member.key());
  return keys;
}

std::optional<JsonValue> JsonValue::find(std::string_view key) const {
  const auto member = json_->find(std::string(key));
  if (member == json_->end() || member->is_null()) return std::nullopt;
  return JsonValue({json_, &*member}, fmt::format("{}{}{}", name_, name_.empty() ? "" : ".", key));
}

JsonValue JsonValue::at(std::string_view key) const {
  std::optional<JsonValue> member = find(key);
  if (!member) fail("{}{}expected the key \"{}\"", name_, name_.empty() ? "" : ": ", key);
  return std::move(*member);
}

bool JsonValue::has(std::string_view key) const { return find(key).has_value(); }

void JsonValue::read(std::string_view key, bool& target) const {
  if (const auto member = find(key)) target = member->boolean();
}

void JsonValue::read(std::string_view key, double& target) const {
  if (const auto member = find(key)) target = member->number();
}

bool JsonValue::is_object() const { return json_->is_object(); }
bool JsonValue::is_list() const { return json_->is_array(); }
bool JsonValue::is_text() const { return json_->is_string(); }

bool JsonValue::boolean() const {
  if (!json_->is_boolean()) reject("true or false");
  return json_->get<bool>();
}

double JsonValue::number() const {
  if (!json_->is_number()) reject("a number");
  return json_->get<double>();
}

int64_t JsonValue::integer(int64_t least, int64_t most) const {
  const double value = json_->is_number() ? json_->get<double>() : NAN;
  if (value != std::trunc(value) || value < static_cast<double>(least) ||
      value > static_cast<double>(most)) {
    reject(fmt::format("a whole number from {} to {}", least, most));
  }
  return static_cast<int64_t>(value);
}

std::string JsonValue::text() const {
  if (!is_text()) reject("a string");
  return json_->get<std::string>();
}

std::vector<JsonValue> JsonValue::items() const {
  if (!is_list()) return {*this};
  std::vector<JsonValue> items;
  for (const Json& item : *json_) items.push_back(JsonValue({json_, &item}, name_));
  return items;
}

std::vector<double> JsonValue::numbers() const {
  std::vector<double> numbers;
  for (const JsonValue& item : items()) numbers.push_back(item.number());
  return numbers;
}

size_t JsonValue::choice(std::span<const std::string_view> names) const {
  const auto found = is_text() ? std::ranges::find(names, text()) : names.end();
  if (found == names.end()) reject(fmt::format("one of {}", fmt::join(names, ", ")));
  return found - names.begin();
}

void JsonValue::reject(std::string_view expected) const {
  constexpr size_t kLongestQuote = 80;
  const std::string quote = json_->dump(-1, ' ', /*ensure_ascii=*/true);
  fail("{}: expected {}, but got {}{}", name_, expected, quote.substr(0, kLongestQuote),
       quote.size() > kLongestQuote ? "..." : "");
}

}  // namespace smalti
