#include "engine/needed_inputs.h"

#include <algorithm>

#include "graph/builder.h"
#include "passes/passes.h"

namespace smalti::engine {

void drop_unused_inputs(import::ImportedModel& model, const std::set<std::string>& kept) {
  graph::Graph live = model.graph;
  passes::remove_dead_nodes(live);
  std::set<graph::ValueId> read(live.outputs.begin(), live.outputs.end());
  for (const graph::Node& node : live.nodes) read.insert(node.inputs.begin(), node.inputs.end());
  const size_t count = model.inputs.size();
  for (auto index = static_cast<int64_t>(count) - 1; index >= 0; --index) {
    if (read.contains(live.inputs[index]) || kept.contains(model.inputs[index].name)) continue;
    live.inputs.erase(live.inputs.begin() + index);
    model.inputs.erase(model.inputs.begin() + index);
  }
  if (model.inputs.size() < count) model.graph = std::move(live);
}

void fill_pixel_mask(import::ImportedModel& model) {
  const auto index_of = [&](std::string_view name) {
    return std::ranges::find(model.inputs, name, &ValueInfo::name) - model.inputs.begin();
  };
  const int64_t mask = index_of("pixel_mask");
  const int64_t pixels = index_of("pixel_values");
  if (std::max(mask, pixels) == std::ssize(model.inputs)) return;

  graph::Graph& graph = model.graph;
  const std::vector<graph::Node> nodes = std::exchange(graph.nodes, {});
  graph::Builder builder(graph, 17, {"Expand", "pixel_mask"});
  std::vector<graph::ValueId> sizes;
  const std::vector<Dimension> axes = model.inputs[mask].shape.value_or(std::vector<Dimension>(3));
  require(axes.size() == 3, "pixel_mask should have 3 axes, but is {}",
          describe(model.inputs[mask]));
  for (const int64_t axis : {0, 1, 2}) {
    sizes.push_back(axes[axis].size ? builder.constant({*axes[axis].size})
                                    : builder.length_of(graph.inputs[pixels], axis + (axis > 0)));
  }
  const graph::ValueId ones = builder.emit(
      "Expand",
      {builder.scalar(1, model.inputs[mask].dtype), builder.emit("Concat", sizes, {{"axis", 0}})});
  graph.nodes.push_back(graph::identity(graph, ones, graph.inputs[mask]));
  graph.nodes.insert(graph.nodes.end(), nodes.begin(), nodes.end());
  graph.inputs.erase(graph.inputs.begin() + mask);
  model.inputs.erase(model.inputs.begin() + mask);
}

}  // namespace smalti::engine
