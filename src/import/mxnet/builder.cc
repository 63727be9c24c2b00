#include "import/mxnet/builder.h"

#include <algorithm>
#include <unordered_map>

#include "base/shape.h"

namespace smalti::import::mxnet {
namespace {

/// Cuts the first word off a list.
std::string_view next_word(std::string_view& list) {
  const std::string_view word = list.substr(0, list.find(' '));
  list.remove_prefix(std::min(word.size() + 1, list.size()));
  return word;
}

}  // namespace

ValueId Builder::input(size_t index) {
  require(index < count(), "input {} is missing", index);
  return resolve_(node_.inputs[index]);
}

Values Builder::inputs() {
  Values all = {input(0)};
  for (size_t index = 1; index < count(); ++index) all.push_back(input(index));
  return all;
}

ValueId Builder::weight(size_t index, const Shape& shape) {
  const ValueId id = input(index);
  const graph::Value& value = graph_.values[id];
  if (!value.constant) return id;
  Shape expected = shape;
  for (size_t axis = 0; axis < std::min(shape.size(), value.shape.size()); ++axis) {
    if (shape[axis] == -1) expected[axis] = value.shape[axis];
  }
  require(value.shape == expected, "the weight \"{}\" must be {}, but is stored as {}", value.name,
          to_string(expected), to_string(value.shape));
  return id;
}

ValueId Builder::reshape(ValueId x, const Ints& codes, bool reverse) {
  return reshape_to(
      x, emit_ints("mxnet::NewShape", {x}, {{"codes", codes}, {"reverse", int64_t{reverse}}}));
}

ValueId Builder::along_axis(ValueId vector, ValueId x, int64_t axis) {
  return reshape_to(vector, emit_ints("mxnet::ShapeAlongAxis", {x, vector}, {{"axis", axis}}));
}

ValueId Builder::reduce(std::string_view op, ValueId x, const Ints& axes, bool others, bool keep) {
  const ValueId chosen =
      others ? emit_ints("mxnet::OtherAxes", {x}, {{"axes", axes}}) : constant(axes);
  return emit(op, {x, chosen}, {{"keepdims", int64_t{keep}}, {"noop_with_empty_axes", 1}});
}

const Converter* find_converter(std::string_view op) {
  static const auto& registry = *[] {
    auto* all = new std::unordered_map<std::string_view, Converter>;  // loads may outlive main
    for (const auto family :
         {arithmetic, detection, layers, rearranging, recurrence, selection, windows}) {
      for (const Converter& entry : family()) {
        for (std::string_view names = entry.names; !names.empty();) {
          all->emplace(next_word(names), entry);
        }
      }
    }
    return all;
  }();
  const auto found = registry.find(op);
  return found == registry.end() ? nullptr : &found->second;
}

bool is_among(std::string_view word, std::string_view list) {
  while (!list.empty()) {
    if (next_word(list) == word) return true;
  }
  return false;
}

}  // namespace smalti::import::mxnet
