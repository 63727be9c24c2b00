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

GraphReader::GraphReader(Source& source, Scope scope, GraphReader* outer)
    : source_(source), scope_(std::move(scope)), outer_(outer) {
  check_limit(Limit::kNesting, scope_.depth++, "the nesting of subgraphs and functions");
}

ValueId GraphReader::define(const std::string& name) {
  const ValueId id = graph_.add_value({.name = scope_.prefix + name});
  require(ids_.emplace(name, id).second, "the value \"{}\" is defined twice", name);
  return id;
}

ValueId GraphReader::look_up(const std::string& name) {
  if (const auto found = ids_.find(name); found != ids_.end()) return found->second;
  require(outer_ != nullptr, "the value \"{}\" is used but never defined", name);
  const ValueId outer_id = outer_->look_up(name);
  if (outer_id == kAbsent) return kAbsent;
  const ValueId id = define(name);
  if (const graph::ConstantPtr& constant = outer_->graph_.values[outer_id].constant) {
    graph_.set_constant(id, constant);
  } else {
    graph_.inputs.push_back(id);
    captures_.push_back(outer_id);
  }
  return id;
}

void GraphReader::read_attribute(const std::string& name, Message message, PendingNode& pending) {
  enum Type : int64_t { kFloat = 1, kInt, kString, kTensor, kGraph, kFloats, kInts, kStrings };
  std::optional<graph::Attribute> value;
  std::optional<Message> subgraph;
  graph::Floats floats;
  graph::Ints ints;
  graph::Strings strings;
  int64_t type = 0;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case fixed32(2): value = message.get_float(); break;
      case varint(3): value = message.get_int64(); break;
      case bytes(4): value = read_text(message); break;
      case bytes(5): value = source_.tensors.read_tensor(message.get_message()).constant; break;
      case bytes(6): subgraph = message.get_message(); break;
      case fixed32(7):
      case bytes(7): read_repeated(message, floats); break;
      case varint(8):
      case bytes(8): read_repeated(message, ints); break;
      case bytes(9): strings.push_back(read_text(message)); break;
      case varint(20): type = message.get_int64(); break;
      default: message.skip();
    }
  }
  if (subgraph) return pending.subgraphs.push_back({name, *subgraph});
  // Writers may leave out a value that is zero or empty. A kind that no operator of ours takes
  // becomes an empty string, which keeps its name for the refusal.
  if (!value) {
    value = type == kFloats || !floats.empty()     ? graph::Attribute(std::move(floats))
            : type == kInts || !ints.empty()       ? graph::Attribute(std::move(ints))
            : type == kStrings || !strings.empty() ? graph::Attribute(std::move(strings))
            : type == kFloat                       ? graph::Attribute(0.0F)
            : type == kInt                         ? graph::Attribute(int64_t{0})
                                                   : graph::Attribute(std::string());
  }
  pending.node.attributes.set(name, *std::move(value));
}

GraphReader::PendingNode GraphReader::read_node(Message message, size_t index) {
  PendingNode pending;
  graph::Node& node = pending.node;
  std::string name;
  std::string domain;
  std::string overload;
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
      case bytes(5):
        bind_attribute(message.get_message(), scope_.attributes, pending.arguments);
        break;
      case bytes(7): domain = read_text(message); break;
      case bytes(8): overload = read_text(message); break;
      default: message.skip();
    }
  }
  check_limit(Limit::kNodes, ++source_.nodes, "the model");
  node.op = qualified_name(domain, node.op, overload);
  node.opset = static_cast<int>(std::min<int64_t>(scope_.opset, 1000));
  node.origins = {
      {node.op, scope_.prefix + (name.empty() ? fmt::format("{}_{}", node.op, index) : name)}};
  if (const auto called = source_.functions.find(node.op); called != source_.functions.end()) {
    check_limit(Limit::kNodes, source_.nodes + inlined_nodes(called->second, source_.functions),
                "the model");
    pending.function = &called->second;
    return pending;
  }
  // Such names are for the operators of other formats, whose attributes only our importers set.
  if (node.op.find("::") != std::string::npos) node.op = '"' + node.op + '"';
  require(scope_.opset > 0 || !qualified_name(domain, "").empty(),
          "the model does not say which opset it uses");
  for (const auto& [key, attribute] : pending.arguments) read_attribute(key, attribute, pending);
  ++source_.model.info.operators[node.op];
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
    source_.model.lacks.insert("Constant with the attribute " + name);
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
  if (pending.function != nullptr) return inline_call(pending);
  if (node.op != "Split" && pending.subgraphs.empty()) trim(node.outputs);
  for (const auto& [name, message] : pending.subgraphs) {
    GraphReader inner(source_, scope_, this);
    auto subgraph = std::make_shared<const graph::Graph>(inner.read(message));
    node.attributes.set(name, graph::Subgraph{subgraph, inner.inputs_.size(), node.inputs.size()});
    node.inputs.insert(node.inputs.end(), inner.captures_.begin(), inner.captures_.end());
  }
  graph_.nodes.push_back(std::move(node));
}

void GraphReader::add_nodes(std::vector<PendingNode>& nodes) {
  const auto is_constant = [](const PendingNode& pending) { return pending.node.op == "Constant"; };
  // Constants come first, so that subgraphs see them as such.
  for (const PendingNode& pending : nodes) {
    if (is_constant(pending)) define_constant(pending.node);
  }
  for (PendingNode& pending : nodes) {
    if (!is_constant(pending)) add_node(pending);
  }
}

void GraphReader::inline_call(PendingNode& call) {
  const Function& function = *call.function;
  graph::Node& node = call.node;
  require(node.inputs.size() <= function.inputs.size() &&
              node.outputs.size() <= function.outputs.size(),
          "{} has more inputs or outputs than its function", describe(node.origins[0]));
  call.arguments.insert(function.defaults.begin(), function.defaults.end());
  GraphReader body(source_, {function.opset > 0 ? function.opset : scope_.opset, scope_.depth,
                             std::move(call.arguments), node.origins[0].name + "/"});
  for (size_t i = 0; i < function.inputs.size(); ++i) {
    if (node.input(i) == kAbsent) {
      body.ids_.emplace(function.inputs[i], kAbsent);
    } else {
      body.graph_.inputs.push_back(body.define(function.inputs[i]));
    }
  }
  std::vector<PendingNode> nodes;
  nodes.reserve(function.nodes.size());
  for (const Message& message : function.nodes)
    nodes.push_back(body.read_node(message, nodes.size()));
  body.add_nodes(nodes);
  for (const std::string& name : function.outputs)
    body.graph_.outputs.push_back(body.look_up(name));

  std::erase(node.inputs, kAbsent);
  for (graph::Node& inlined : graph::splice(graph_, body.graph_, node.inputs, node.outputs)) {
    graph_.nodes.push_back(std::move(inlined));
  }
}

graph::Graph GraphReader::read(Message message) {
  std::vector<PendingNode> nodes;
  std::vector<Message> declared_inputs;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes(1): nodes.push_back(read_node(message.get_message(), nodes.size())); break;
      case bytes(5): {
        auto [name, constant] = source_.tensors.read_tensor(message.get_message());
        graph_.set_constant(define(name), std::move(constant));
        graph_.values.back().is_guessed = source_.tensors.guessed();
        break;
      }
      case bytes(11): declared_inputs.push_back(message.get_message()); break;
      case bytes(12):
        outputs_.push_back(source_.tensors.read_value_info(message.get_message()));
        break;
      case bytes(15): fail<UnsupportedError>("sparse initializers are not supported");
      default: message.skip();
    }
  }

  for (const Message& declaration : declared_inputs) {
    source_.tensors.guessed();
    ValueInfo input = source_.tensors.read_value_info(declaration);
    // Older exporters list the weights as inputs too.
    const auto known = ids_.find(input.name);
    if (known != ids_.end() && graph_.values[known->second].constant) continue;
    graph_.inputs.push_back(define(input.name));
    graph_.values.back().dtype = input.dtype;
    graph_.values.back().is_sequence = input.is_sequence;
    graph_.values.back().is_guessed = source_.tensors.guessed();
    inputs_.push_back(std::move(input));
  }
  add_nodes(nodes);
  for (const ValueInfo& output : outputs_) {
    graph_.outputs.push_back(look_up(output.name));
    require(graph_.outputs.back() != kAbsent, "the output \"{}\" is not given", output.name);
  }
  graph::sort_nodes(graph_);
  return std::move(graph_);
}

}  // namespace smalti::import::onnx
