#include "engine/inner_values.h"

#include <algorithm>
#include <array>
#include <set>

#include "passes/passes.h"
#include "passes/specialize.h"

namespace smalti::engine {
namespace {

/// Plans need concrete shapes, so free axes are tried at two sizes, and what changes is free.
using Trials = std::array<int64_t, 2>;
constexpr Trials kBatchTrials = {2, 3};
constexpr Trials kLengthTrials = {224, 448};

}  // namespace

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
      fail("the model has no value \"{}\"; it gives {}and `smalti inspect --values` lists the rest",
           name, known);
    }
    ids.push_back(static_cast<graph::ValueId>(inner - graph.values.begin()));
    outputs.push_back({.name = name});
  }
  graph.outputs = std::move(ids);
  model.outputs = std::move(outputs);
}

std::vector<ValueInfo> inner_values(const import::ImportedModel& model,
                                    const std::map<std::string, Shape>& shapes) {
  std::array<std::vector<Shape>, 2> inputs;
  std::map<Trials, std::set<std::string>> symbols;
  bool has_ranks = true;
  for (const ValueInfo& input : model.inputs) {
    const auto given = shapes.find(input.name);
    for (auto& trial : inputs) trial.push_back(given != shapes.end() ? given->second : Shape());
    if (given != shapes.end() || input.is_sequence) continue;
    has_ranks = has_ranks && input.shape;
    for (const Dimension& axis : input.shape.value_or(std::vector<Dimension>())) {
      const Trials sizes = inputs[0].back().empty() ? kBatchTrials : kLengthTrials;
      if (!axis.size) symbols[sizes].insert(axis.name);
      for (const size_t i : {0, 1}) inputs[i].back().push_back(axis.size.value_or(sizes[i]));
    }
  }
  graph::Graph widened = model.graph;
  passes::widen_halves(widened);
  const auto first = passes::infer_shapes(widened, inputs[0]);
  const auto second = symbols.empty() ? first : passes::infer_shapes(widened, inputs[1]);

  std::vector<ValueInfo> values;
  for (const graph::Node& node : model.graph.nodes) {
    for (const graph::ValueId id : node.outputs) {
      if (id == graph::kAbsent || model.graph.values[id].name.empty()) continue;
      const graph::Value& value = model.graph.values[id];
      ValueInfo& info =
          values.emplace_back(ValueInfo{value.name, value.dtype, {}, value.is_sequence});
      const std::optional<Shape>& a = first[id];
      const std::optional<Shape>& b = second[id];
      if (!has_ranks || value.is_sequence || !a || !b || a->size() != b->size()) continue;
      std::vector<Dimension>& axes = info.shape.emplace(a->size());
      for (size_t i = 0; i < axes.size(); ++i) {
        const std::set<std::string>& names = symbols[{(*a)[i], (*b)[i]}];
        if ((*a)[i] == (*b)[i]) axes[i].size = (*a)[i];
        if (names.size() == 1) axes[i].name = *names.begin();
      }
    }
  }
  return values;
}

}  // namespace smalti::engine
