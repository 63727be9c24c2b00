#include "import/mxnet/builder.h"

#include <algorithm>
#include <unordered_map>

#include "base/shape.h"
#include "graph/element_types.h"

namespace smalti::import::mxnet {
namespace {

constexpr int kOpset = 19;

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

Values Builder::emit(std::string_view op, Values inputs, Attributes attributes,
                     const std::vector<DType>& types) {
  while (!inputs.empty() && inputs.back() == kAbsent) inputs.pop_back();
  graph::Node node = {.op = std::string(op),
                      .opset = kOpset,
                      .inputs = std::move(inputs),
                      .origins = {{node_.op, node_.name}}};
  for (const auto& [name, value] : attributes) node.attributes.set(name, value);
  for (const DType type : types) node.outputs.push_back(graph_.add_value({.dtype = type}));
  return graph_.nodes.emplace_back(std::move(node)).outputs;
}

ValueId Builder::emit(std::string_view op, Values inputs, Attributes attributes) {
  const DType type = dtype_of(inputs[0]);
  return emit(op, std::move(inputs), attributes, {type})[0];
}

ValueId Builder::emit_ints(std::string_view op, Values inputs, Attributes attributes) {
  return emit(op, std::move(inputs), attributes, {DType::kInt64})[0];
}

ValueId Builder::constant(const Ints& values) {
  const Tensor borrowed(DType::kInt64, {std::ssize(values)}, values.data());
  return graph_.add_constant(graph::make_constant(borrowed.clone()));
}

ValueId Builder::scalar(double value, DType type) {
  const auto narrow = static_cast<float>(value);
  const Tensor borrowed =
      type == DType::kFloat32 ? Tensor(type, {}, &narrow) : Tensor(DType::kFloat64, {}, &value);
  return cast(graph_.add_constant(graph::make_constant(borrowed.clone())), type);
}

ValueId Builder::with_scalar(std::string_view op, ValueId x, double value) {
  return emit(op, {x, scalar(value, dtype_of(x))});
}

ValueId Builder::cast(ValueId x, DType type) {
  if (dtype_of(x) == type) return x;
  int64_t code = 1;
  while (graph::element_type_name(code) != name_of(type)) ++code;
  return emit("Cast", {x}, {{"to", code}}, {type})[0];
}

ValueId Builder::length_of(ValueId x, int64_t axis) {
  return emit("Gather", {shape_of(x), constant({axis})});
}

ValueId Builder::reshape_to(ValueId x, ValueId shape) {
  return emit("Reshape", {x, shape}, {{"allowzero", 1}});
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
    for (const auto family : {arithmetic, detection, layers, rearranging, selection, windows}) {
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
