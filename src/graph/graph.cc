#include "graph/graph.h"

#include <algorithm>
#include <functional>
#include <queue>

namespace smalti::graph {

void Node::set_input(size_t index, ValueId value) {
  if (inputs.size() <= index) inputs.resize(index + 1, kAbsent);
  inputs[index] = value;
}

std::string describe(const Origin& origin) {
  return fmt::format("{} \"{}\"", origin.op, origin.name);
}

ValueId Graph::add_value(Value value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size()) - 1;
}

ValueId Graph::add_constant(ConstantPtr constant) {
  const ValueId id = add_value({});
  set_constant(id, std::move(constant));
  return id;
}

void Graph::set_constant(ValueId id, ConstantPtr constant) {
  values[id].dtype = constant->dtype();
  values[id].shape = constant->shape();
  values[id].constant = std::move(constant);
}

Graph extract(const Graph& graph, std::vector<Node> nodes, std::vector<ValueId> inputs,
              std::vector<ValueId> outputs) {
  Graph part{.nodes = std::move(nodes), .inputs = std::move(inputs), .outputs = std::move(outputs)};
  std::vector<ValueId> renamed(graph.values.size(), kAbsent);
  const auto rename = [&](std::vector<ValueId>& ids) {
    for (ValueId& id : ids) {
      if (id == kAbsent) continue;
      if (renamed[id] == kAbsent) renamed[id] = part.add_value(graph.values[id]);
      id = renamed[id];
    }
  };
  rename(part.inputs);
  for (Node& node : part.nodes) {
    rename(node.inputs);
    rename(node.outputs);
  }
  rename(part.outputs);
  return part;
}

std::vector<Node> splice(Graph& graph, const Graph& inner, std::span<const ValueId> inputs,
                         std::span<const ValueId> outputs) {
  std::vector<ValueId> renamed(inner.values.size(), kAbsent);
  for (size_t i = 0; i < inner.inputs.size(); ++i) renamed[inner.inputs[i]] = inputs[i];
  const auto rename = [&](ValueId& id) {
    if (id == kAbsent) return;
    if (renamed[id] == kAbsent) renamed[id] = graph.add_value(inner.values[id]);
    id = renamed[id];
  };
  std::vector<Node> nodes = inner.nodes;
  for (Node& node : nodes) {
    std::for_each(node.inputs.begin(), node.inputs.end(), rename);
    std::for_each(node.outputs.begin(), node.outputs.end(), rename);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == kAbsent) continue;
    ValueId source = inner.outputs[i];
    rename(source);
    nodes.push_back(identity(graph, source, outputs[i]));
  }
  return nodes;
}

Node identity(const Graph& graph, ValueId from, ValueId to) {
  return {.op = "Identity",
          .inputs = {from},
          .outputs = {to},
          .origins = {{"Identity", graph.values[to].name}}};
}

void sort_nodes(Graph& graph) {
  std::vector<bool> computed(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) {
      if (id != kAbsent) computed[id] = true;
    }
  }
  std::vector<std::vector<size_t>> readers(graph.values.size());
  std::vector<int> awaited(graph.nodes.size());
  // Taking the earliest ready node leaves a sorted graph as it is.
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const ValueId id : graph.nodes[index].inputs) {
      if (id == kAbsent || !computed[id]) continue;
      readers[id].push_back(index);
      ++awaited[index];
    }
    if (awaited[index] == 0) ready.push(index);
  }

  std::vector<Node> sorted;
  while (!ready.empty()) {
    sorted.push_back(std::move(graph.nodes[ready.top()]));
    ready.pop();
    for (const ValueId id : sorted.back().outputs) {
      if (id == kAbsent) continue;
      for (const size_t reader : readers[id]) {
        if (--awaited[reader] == 0) ready.push(reader);
      }
    }
  }
  for (size_t index = 0; index < awaited.size(); ++index) {
    if (awaited[index] > 0) fail("{} depends on a cycle", describe(graph.nodes[index].origins[0]));
  }
  graph.nodes = std::move(sorted);
}

}  // namespace smalti::graph
