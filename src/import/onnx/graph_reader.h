// GraphProto, with its nodes, attributes and subgraphs.
#pragma once

#include <unordered_map>

#include "import/onnx/functions.h"
#include "import/onnx/tensors.h"

namespace smalti::import::onnx {

/// What the readers of all of a model's graphs share.
struct Source {
  ImportedModel& model;
  TensorReader& tensors;
  const Functions& functions;
  /// With functions counted each time that they are called.
  int64_t nodes = 0;
};

/// What holds within the model or within one call of a function, subgraphs included.
struct Scope {
  int64_t opset = 0;
  int64_t depth = 0;
  Bindings attributes;
  /// Goes before the names of nodes and values.
  std::string prefix;
};

class GraphReader {
 public:
  GraphReader(Source& source, Scope scope, GraphReader* outer = nullptr);

  graph::Graph read(Message message);

  const std::vector<ValueInfo>& inputs() const { return inputs_; }
  const std::vector<ValueInfo>& outputs() const { return outputs_; }

 private:
  /// A node whose inputs cannot be looked up until all names are known.
  struct PendingNode {
    graph::Node node;
    std::vector<std::string> inputs;
    std::vector<std::pair<std::string, Message>> subgraphs;
    /// For a call.
    const Function* function = nullptr;
    Bindings arguments;
  };

  graph::ValueId define(const std::string& name);
  graph::ValueId look_up(const std::string& name);
  PendingNode read_node(Message message, size_t index);
  void read_attribute(const std::string& name, Message message, PendingNode& pending);
  void define_constant(const graph::Node& node);
  void add_node(PendingNode& pending);
  void add_nodes(std::vector<PendingNode>& nodes);
  void inline_call(PendingNode& call);

  Source& source_;
  Scope scope_;
  GraphReader* outer_;
  graph::Graph graph_;
  std::unordered_map<std::string, graph::ValueId> ids_;
  /// The outer graph's values that this one reads.
  std::vector<graph::ValueId> captures_;
  std::vector<ValueInfo> inputs_;
  std::vector<ValueInfo> outputs_;
};

}  // namespace smalti::import::onnx
