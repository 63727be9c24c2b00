// GraphProto, with its nodes, attributes and subgraphs.
#pragma once

#include <unordered_map>

#include "import/onnx/tensors.h"

namespace smalti::import::onnx {

class GraphReader {
 public:
  GraphReader(ImportedModel& model, TensorReader& tensors, GraphReader* outer = nullptr);

  graph::Graph read(Message message);

  const std::vector<ValueInfo>& inputs() const { return inputs_; }
  const std::vector<ValueInfo>& outputs() const { return outputs_; }

 private:
  /// A node whose inputs cannot be looked up until all names are known.
  struct PendingNode {
    graph::Node node;
    std::vector<std::string> inputs;
    std::vector<std::pair<std::string, Message>> subgraphs;
  };

  graph::ValueId define(const std::string& name);
  graph::ValueId look_up(const std::string& name);
  PendingNode read_node(Message message, size_t index);
  void read_attribute(Message message, PendingNode& pending);
  void define_constant(const graph::Node& node);
  void add_node(PendingNode& pending);

  ImportedModel& model_;
  TensorReader& tensors_;
  GraphReader* outer_;
  int64_t depth_;
  graph::Graph graph_;
  std::unordered_map<std::string, graph::ValueId> ids_;
  /// The outer graph's values that this one reads.
  std::vector<graph::ValueId> captures_;
  std::vector<ValueInfo> inputs_;
  std::vector<ValueInfo> outputs_;
};

}  // namespace smalti::import::onnx
