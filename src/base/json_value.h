// Typed reading of a stranger's JSON, where every error names the key, the expectation and the
// value.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace smalti {

class JsonValue {
 public:
  /// Throws unless the text is a JSON object. It may begin with a byte order mark.
  static JsonValue parse_object(std::string_view text);

  /// The same from a file, whose path the errors name.
  static JsonValue read_object(const std::filesystem::path& path);

  std::vector<std::string> keys() const;
  /// A member of an object, unless it is absent or null.
  std::optional<JsonValue> find(std::string_view key) const;
  /// The same, but it throws if there is none.
  JsonValue at(std::string_view key) const;
  bool has(std::string_view key) const;
  /// Sets `target` from a member, if there is one.
  void read(std::string_view key, bool& target) const;
  void read(std::string_view key, double& target) const;

  bool is_object() const;
  bool is_list() const;
  bool is_text() const;

  bool boolean() const;
  double number() const;
  int64_t integer(int64_t least, int64_t most) const;
  std::string text() const;
  /// The items of a list, or else the value alone.
  std::vector<JsonValue> items() const;
  std::vector<double> numbers() const;
  /// The position of the text among `names`.
  size_t choice(std::span<const std::string_view> names) const;

  [[noreturn]] void reject(std::string_view expected) const;

 private:
  JsonValue(std::shared_ptr<const nlohmann::json> json, std::string name);

  std::shared_ptr<const nlohmann::json> json_;
  std::string name_;
};

}  // namespace smalti
