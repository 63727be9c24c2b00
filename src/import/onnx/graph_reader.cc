#include "import/onnx/graph_reader.h"

#include "base/limits.h"

namespace smalti::import::onnx {

using graph::kAbsent;
using graph::ValueId;

namespace {

template <class T>
graph::ConstantPtr constant_of(const T* elements, Shape shape) {
  return graph::make_constant(Tensor(dtype_of<T>(), std::move(shape), elements).clone());
}

/// Drops optional inputs or outputs that are left out at the end.
void trim(std::vector<ValueId>& ids) {
  while (!ids.empty() && ids.back() == kAbsent) ids.pop_back();
}

}  // namespace

GraphReader::GraphReader(ImportedModel& model, TensorReader& tensors, GraphReader* outer)
    : model_(model), tensors_(tensors), outer_(outer), depth_(outer ? outer->depth_ + 1 : 0) {
  check_limit(Limit::kNesting, depth_, "the nesting of subgraphs");
}

ValueId GraphReader::define(const std::string& name) {
  const ValueId id = graph_.add_value({.name = name});
  require(ids_.emplace(name, id).second, "the value \"{}\" is defined twice", name);
  return id;
}

ValueId GraphReader::look_up(const std::string& name) {
  if (const auto found = ids_.find(name); found != ids_.end()) return found->second;
  require(outer_ != nullptr, "the value \"{}\" is used but never defined", name);
  const ValueId outer_id = outer_->look_up(name);
  const ValueId id = define(name);
  if (const graph::ConstantPtr& constant = outer_->graph_.values[outer_id].constant) {
    graph_.set_constant(id, constant);
  } else {
    graph_.inputs.push_back(id);
    captures_.push_back(outer_id);
  }
  return id;
}

void GraphReader::read_attribute(Message message, PendingNode& pending) {
  enum Type : int64_t { kFloat = 1, kInt, kString, kTensor, kGraph, kFloats, kInts };
  std::string name;
  std::optional<graph::Attribute> value;
  std::optional<Message> subgraph;
  graph::Floats floats;
  graph::Ints ints;
  int64_t type = 0;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes(1): name = read_text(message); break;
      case fixed32(2): value = message.get_float(); break;
      case varint(3): value = message.get_int64(); break;
      case bytes(4): value = read_text(message); break;
      case bytes(5): value = tensors_.read_tensor(message.get_message()).constant; break;
      case bytes(6): subgraph = message.get_message(); break;
      case fixed32(7):
      case bytes(7): read_repeated(message, floats); break;
      case varint(8):
      case bytes(8): read_repeated(message, ints); break;
      case varint(20): type = message.get_int64(); break;
      default: message.skip();
    }
  }
  if (subgraph) return pending.subgraphs.push_back({name, *subgraph});
  // Writers may leave out a value that is zero or empty. A kind that no operator of ours takes
  // becomes an empty string, which keeps its name for the refusal.
  if (!value) {
    value = type == kFloats || !floats.empty() ? graph::Attribute(std::move(floats))
            : type == kInts || !ints.empty()   ? graph::Attribute(std::move(ints))
            : type == kFloat                   ? graph::Attribute(0.0F)
            : type == kInt                     ? graph::Attribute(int64_t{0})
                                               : graph::Attribute(std::string());
  }
  pending.node.attributes.set(name, *std::move(value));
}

GraphReader::PendingNode GraphReader::read_node(Message message, size_t index) {
  PendingNode pending;
  graph::Node& node = pending.node;
  std::string name;
  std::string domain;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes(1): pending.inputs.push_back(read_text(message)); break;
      case bytes(2): {
        const std::string output = read_text(message);
        node.outputs.push_back(output.empty() ? kAbsent : define(output));
        break;
      }
      case bytes(3): name = read_text(message); break;
      case bytes(4): node.op = read_text(message); break;
      case bytes(5): read_attribute(message.get_message(), pending); break;
      case bytes(7): domain = read_text(message); break;
      default: message.skip();
    }
  }
  if (!domain.empty() && domain != "ai.onnx") {
    node.op = domain + "." + node.op;
  } else {
    require(model_.info.opset > 0, "the model does not say which opset it uses");
  }
  // Such names are for the operators of other formats, whose attributes only our importers set.
  if (node.op.find("::") != std::string::npos) node.op = '"' + node.op + '"';
  node.opset = static_cast<int>(std::min<int64_t>(model_.info.opset, 1000));
  node.origins = {{node.op, name.empty() ? fmt::format("{}_{}", node.op, index) : name}};
  ++model_.info.operators[node.op];
  return pending;
}

void GraphReader::define_constant(const graph::Node& node) {
  require(node.outputs.size() == 1 && node.outputs[0] != kAbsent &&
              node.attributes.begin() != node.attributes.end(),
          "{} must have one value and one output", describe(node.origins[0]));
  const auto& [name, value] = *node.attributes.begin();
  graph::ConstantPtr constant;
  if (const auto* tensor = std::get_if<graph::ConstantPtr>(&value)) {
    constant = *tensor;
  } else if (const auto* integer = std::get_if<int64_t>(&value)) {
    constant = constant_of(integer, {});
  } else if (const auto* real = std::get_if<float>(&value)) {
    constant = constant_of(real, {});
  } else if (const auto* ints = std::get_if<graph::Ints>(&value)) {
    constant = constant_of(ints->data(), {std::ssize(*ints)});
  } else if (const auto* floats = std::get_if<graph::Floats>(&value)) {
    constant = constant_of(floats->data(), {std::ssize(*floats)});
  } else {
    model_.lacks.insert("Constant with the attribute " + name);
    constant = graph::make_constant(Tensor());
  }
  graph_.set_constant(node.outputs[0], constant);
}

void GraphReader::add_node(PendingNode& pending) {
  graph::Node& node = pending.node;
  for (const std::string& name : pending.inputs) {
    node.inputs.push_back(name.empty() ? kAbsent : look_up(name));
  }
  trim(node.inputs);
  if (node.op != "Split" && pending.subgraphs.empty()) trim(node.outputs);
  for (const auto& [name, message] : pending.subgraphs) {
    GraphReader inner(model_, tensors_, this);
    auto subgraph = std::make_shared<const graph::Graph>(inner.read(message));
    node.attributes.set(name, graph::Subgraph{subgraph, inner.inputs_.size(), node.inputs.size()});
    node.inputs.insert(node.inputs.end(), inner.captures_.begin(), inner.captures_.end());
  }
  graph_.nodes.push_back(std::move(node));
}

graph::Graph GraphReader::read(Message message) {
  std::vector<PendingNode> nodes;
  std::vector<ValueInfo> declared_inputs;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes(1): nodes.push_back(read_node(message.get_message(), nodes.size())); break;
      case bytes(5): {
        auto [name, constant] = tensors_.read_tensor(message.get_message());
        graph_.set_constant(define(name), std::move(constant));
        break;
      }
      case bytes(11):
        declared_inputs.push_back(tensors_.read_value_info(message.get_message()));
        break;
      case bytes(12): outputs_.push_back(tensors_.read_value_info(message.get_message())); break;
      case bytes(15): fail<UnsupportedError>("sparse initializers are not supported");
      default: message.skip();
    }
  }

  for (ValueInfo& input : declared_inputs) {
    // Older exporters list the weights as inputs too.
    const auto known = ids_.find(input.name);
    if (known != ids_.end() && graph_.values[known->second].constant) continue;
    graph_.inputs.push_back(define(input.name));
    graph_.values.back().dtype = input.dtype;
    inputs_.push_back(std::move(input));
  }
  // Constants come first, so that subgraphs see them as such.
  for (const PendingNode& pending : nodes) {
    if (pending.node.op == "Constant") define_constant(pending.node);
  }
  for (PendingNode& pending : nodes) {
    if (pending.node.op != "Constant") add_node(pending);
  }
  for (const ValueInfo& output : outputs_) graph_.outputs.push_back(look_up(output.name));
  graph::sort_nodes(graph_);
  return std::move(graph_);
}

}  // namespace smalti::import::onnx
