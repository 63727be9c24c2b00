#include "engine/inner_values.h"

#include <algorithm>
#include "passes/free_shapes.h"
#include "passes/passes.h"

namespace smalti::engine {

void choose_outputs(import::ImportedModel& model, const std::vector<std::string>& names) {
  require(!names.empty(), "at least one output must be chosen");
  graph::Graph& graph = model.graph;
  std::vector<graph::ValueId> ids;
  std::vector<ValueInfo> outputs;
  for (const std::string& name : names) {
    const auto has_name = [&](const auto& value) { return value.name == name && !name.empty(); };
    require(std::none_of(outputs.begin(), outputs.end(), has_name), "\"{}\" is chosen twice", name);
    const auto declared = std::find_if(model.outputs.begin(), model.outputs.end(), has_name);
    if (declared != model.outputs.end()) {
      ids.push_back(graph.outputs[declared - model.outputs.begin()]);
      outputs.push_back(*declared);
      continue;
    }
    const auto inner = std::find_if(graph.values.begin(), graph.values.end(), has_name);
    if (inner == graph.values.end()) {
      std::string known;
      for (const ValueInfo& output : model.outputs) known += fmt::format("\"{}\", ", output.name);
      fail("the model has no value \"{}\"; it gives {}and its list of values has the rest", name,
           known);
    }
    ids.push_back(static_cast<graph::ValueId>(inner - graph.values.begin()));
    outputs.push_back({.name = name});
  }
  graph.outputs = std::move(ids);
  model.outputs = std::move(outputs);
}

std::vector<ValueInfo> inner_values(const import::ImportedModel& model,
                                    const std::map<std::string, Shape>& shapes) {
  std::vector<passes::FreeShape> inputs;
  for (const ValueInfo& input : model.inputs) {
    passes::FreeShape& axes = inputs.emplace_back(input.shape);
    if (input.is_sequence) axes.emplace();
    if (const auto given = shapes.find(input.name); given != shapes.end()) {
      axes.emplace();
      for (const int64_t size : given->second) axes->push_back({size});
    }
  }
  graph::Graph widened = model.graph;
  passes::widen_halves(widened);
  const std::vector<passes::FreeShape> inferred = passes::infer_free_shapes(widened, inputs);

  std::vector<ValueInfo> values;
  for (const graph::Node& node : model.graph.nodes) {
    for (const graph::ValueId id : node.outputs) {
      if (id == graph::kAbsent || model.graph.values[id].name.empty()) continue;
      const graph::Value& value = model.graph.values[id];
      values.push_back({value.name, value.dtype,
                        value.is_sequence ? passes::FreeShape() : inferred[id], value.is_sequence});
    }
  }
  return values;
}

}  // namespace smalti::engine
