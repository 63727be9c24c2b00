#include "import/onnx/functions.h"

#include <algorithm>

#include "base/limits.h"

namespace smalti::import::onnx {
namespace {

/// The same for a NodeProto and its subgraphs.
int64_t nodes_from(Message node, const Functions& functions, int64_t depth) {
  constexpr int64_t kPlenty = int64_t{1} << 30;     // so that sums cannot overflow
  if (depth > limit_of(Limit::kNesting)) return 1;  // the reader will refuse it
  int64_t count = 1;
  std::string op;
  std::string domain;
  std::string overload;
  while (node.next()) {
    switch (node.tag_and_type()) {
      case bytes(4): op = read_text(node); break;
      case bytes(5):
        for (Message attribute = node.get_message();
             attribute.next(6, protozero::pbf_wire_type::length_delimited);) {
          for (Message graph = attribute.get_message();
               graph.next(1, protozero::pbf_wire_type::length_delimited);) {
            count += nodes_from(graph.get_message(), functions, depth + 1);
          }
        }
        break;
      case bytes(7): domain = read_text(node); break;
      case bytes(8): overload = read_text(node); break;
      default: node.skip();
    }
  }
  // A function need not use the graphs that it is given.
  const auto called = functions.find(qualified_name(domain, op, overload));
  if (called != functions.end()) count = 1 + inlined_nodes(called->second, functions, depth + 1);
  return std::min(count, kPlenty);
}

}  // namespace

std::string qualified_name(const std::string& domain, const std::string& name,
                           const std::string& overload) {
  const std::string prefix = domain.empty() || domain == "ai.onnx" ? "" : domain + ".";
  return prefix + name + (overload.empty() ? "" : ":" + overload);
}

void read_opset(Message message, int64_t& version) {
  std::string domain;
  int64_t given = 0;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes(1): domain = read_text(message); break;
      case varint(2): given = message.get_int64(); break;
      default: message.skip();
    }
  }
  if (qualified_name(domain, "").empty()) version = given;
}

void read_function(Message message, Functions& functions) {
  Function function;
  std::string name;
  std::string domain;
  std::string overload;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes(1): name = read_text(message); break;
      case bytes(4): function.inputs.push_back(read_text(message)); break;
      case bytes(5): function.outputs.push_back(read_text(message)); break;
      case bytes(7): function.nodes.push_back(message.get_message()); break;
      case bytes(9): read_opset(message.get_message(), function.opset); break;
      case bytes(10): domain = read_text(message); break;
      case bytes(11): bind_attribute(message.get_message(), {}, function.defaults); break;
      case bytes(13): overload = read_text(message); break;
      default: message.skip();
    }
  }
  name = qualified_name(domain, name, overload);
  require(functions.emplace(name, std::move(function)).second, "the function {} is defined twice",
          name);
}

int64_t inlined_nodes(const Function& function, const Functions& functions, int64_t depth) {
  if (function.inlined_nodes) return *function.inlined_nodes;
  function.inlined_nodes = 0;  // in case it calls itself
  int64_t count = 0;
  for (const Message& node : function.nodes) count += nodes_from(node, functions, depth);
  return function.inlined_nodes.emplace(count);
}

void bind_attribute(Message attribute, const Bindings& enclosing, Bindings& bindings) {
  std::string name;
  std::string referred;
  for (Message fields = attribute; fields.next();) {
    switch (fields.tag_and_type()) {
      case bytes(1): name = read_text(fields); break;
      case bytes(21): referred = read_text(fields); break;
      default: fields.skip();
    }
  }
  if (referred.empty()) {
    bindings[name] = attribute;
  } else if (const auto bound = enclosing.find(referred); bound != enclosing.end()) {
    bindings[name] = bound->second;
  }
}

}  // namespace smalti::import::onnx
