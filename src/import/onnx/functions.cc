#include "import/onnx/functions.h"

namespace smalti::import::onnx {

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
      case bytes(11): bind(message.get_message(), {}, function.defaults); break;
      case bytes(13): overload = read_text(message); break;
      default: message.skip();
    }
  }
  name = qualified_name(domain, name, overload);
  require(functions.emplace(name, std::move(function)).second, "the function {} is defined twice",
          name);
}

void bind(Message attribute, const Bindings& enclosing, Bindings& bindings) {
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
