// A node's attributes, which MXNet stores as the text of Python's values.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "smalti/tensor.h"

namespace smalti::import::mxnet {

/// "None" counts as absent, and so does an empty tuple. A getter with no default throws then.
class Settings {
 public:
  std::map<std::string, std::string, std::less<>> entries;

  bool has(std::string_view name) const { return find(name).has_value(); }
  /// Whether None is spelled out, which for some operators is not the default.
  bool is_none(std::string_view name) const { return entries.contains(name) && !has(name); }

  std::string_view text(std::string_view name,
                        std::optional<std::string_view> otherwise = {}) const;
  /// One of `choices`, the first of which is the default. Throws UnsupportedError for another.
  std::string_view choice(std::string_view name,
                          std::initializer_list<std::string_view> choices) const;
  bool flag(std::string_view name, bool otherwise = false) const;
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {}) const;
  double real(std::string_view name, std::optional<double> otherwise = {}) const;
  DType dtype(std::string_view name, DType otherwise = DType::kFloat32) const;

  /// A tuple, a list or one bare number.
  std::vector<int64_t> ints(std::string_view name, std::vector<int64_t> otherwise = {}) const;
  std::vector<float> floats(std::string_view name, std::vector<float> otherwise) const;
  /// The same, where an entry may be None.
  std::vector<std::optional<int64_t>> optional_ints(std::string_view name) const;

 private:
  std::optional<std::string_view> find(std::string_view name) const;
  std::vector<std::string_view> items(std::string_view name) const;
};

}  // namespace smalti::import::mxnet
