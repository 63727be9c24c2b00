#include "graph/builder.h"

#include "graph/element_types.h"

namespace smalti::graph {

Node Builder::make_node(std::string_view op, Values inputs, Attributes attributes,
                        const std::vector<DType>& types) {
  while (!inputs.empty() && inputs.back() == kAbsent) inputs.pop_back();
  Node node = {.op = std::string(op),
               .opset = opset_,
               .inputs = std::move(inputs),
               .attributes = std::move(attributes),
               .origins = {origin_}};
  for (const DType type : types) node.outputs.push_back(graph_.add_value({.dtype = type}));
  return node;
}

Values Builder::emit(std::string_view op, Values inputs, Attributes attributes,
                     const std::vector<DType>& types) {
  graph_.nodes.push_back(make_node(op, std::move(inputs), std::move(attributes), types));
  return graph_.nodes.back().outputs;
}

ValueId Builder::emit(std::string_view op, Values inputs, Attributes attributes) {
  const DType type = dtype_of(inputs[0]);
  return emit(op, std::move(inputs), std::move(attributes), {type})[0];
}

ValueId Builder::emit_ints(std::string_view op, Values inputs, Attributes attributes) {
  return emit(op, std::move(inputs), std::move(attributes), {DType::kInt64})[0];
}

ValueId Builder::add_constant(Tensor tensor) {
  return graph_.add_constant(make_constant(std::move(tensor)));
}

ValueId Builder::constant(const Ints& values) {
  return add_constant(Tensor(DType::kInt64, {std::ssize(values)}, values.data()).clone());
}

ValueId Builder::scalar(double value, DType dtype) {
  const auto narrow = static_cast<float>(value);
  const Tensor borrowed =
      dtype == DType::kFloat32 ? Tensor(dtype, {}, &narrow) : Tensor(DType::kFloat64, {}, &value);
  return cast(add_constant(borrowed.clone()), dtype);
}

ValueId Builder::with_scalar(std::string_view op, ValueId x, double value) {
  return emit(op, {x, scalar(value, dtype_of(x))});
}

ValueId Builder::cast(ValueId x, DType dtype) {
  if (dtype_of(x) == dtype) return x;
  int64_t code = 1;
  while (element_type_name(code) != name_of(dtype)) ++code;
  return emit("Cast", {x}, {{"to", code}}, {dtype})[0];
}

ValueId Builder::length_of(ValueId x, int64_t axis) {
  return emit("Gather", {shape_of(x), constant({axis})});
}

ValueId Builder::reshape_to(ValueId x, ValueId shape) {
  return emit("Reshape", {x, shape}, {{"allowzero", 1}});
}

}  // namespace smalti::graph
