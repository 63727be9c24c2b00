#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/fail.h"
#include "graph/constant.h"

namespace smalti::graph {

struct Graph;

/// A branch or body. What it reads from outer graphs follows its own inputs, and its node holds
/// those values among its inputs from `first_capture` on, so no pass has to look inside it.
struct Subgraph {
  std::shared_ptr<const Graph> graph;
  size_t own_inputs = 0;
  size_t first_capture = 0;
};

using Ints = std::vector<int64_t>;
using Floats = std::vector<float>;
using Strings = std::vector<std::string>;
using Attribute =
    std::variant<int64_t, float, std::string, Ints, Floats, Strings, ConstantPtr, Subgraph>;

class Attributes {
 public:
  Attributes() = default;
  Attributes(std::initializer_list<std::pair<std::string_view, Attribute>> entries) {
    for (const auto& [name, value] : entries) set(name, value);
  }

  void set(std::string_view name, Attribute value) {
    std::erase_if(entries_, [&](const auto& entry) { return entry.first == name; });
    entries_.emplace_back(name, std::move(value));
  }

  /// Null if absent. Throws if the attribute is of another type.
  template <class T>
  const T* find(std::string_view name) const {
    for (const auto& [key, value] : entries_) {
      if (key != name) continue;
      require(std::holds_alternative<T>(value), "the attribute \"{}\" has the wrong type", name);
      return &std::get<T>(value);
    }
    return nullptr;
  }

  template <class T>
  const T& get(std::string_view name) const {
    const T* value = find<T>(name);
    if (value == nullptr) fail("the attribute \"{}\" is missing", name);
    return *value;
  }

  template <class T>
  T get(std::string_view name, std::type_identity_t<T> otherwise) const {
    if (const T* value = find<T>(name)) return *value;
    return otherwise;
  }

  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  auto begin() { return entries_.begin(); }
  auto end() { return entries_.end(); }

 private:
  std::vector<std::pair<std::string, Attribute>> entries_;
};

}  // namespace smalti::graph
