// Model-local functions, which are inlined where they are called.
#pragma once

#include <map>
#include <optional>

#include "import/onnx/wire.h"

namespace smalti::import::onnx {

/// AttributeProtos, by the names under which a node or a function knows them.
using Bindings = std::map<std::string, Message>;

struct Function {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Message> nodes;
  Bindings defaults;
  /// 0 if it names none.
  int64_t opset = 0;
  /// Once it has been counted: its nodes, with those of each function that it calls.
  mutable std::optional<int64_t> inlined_nodes;
};

/// By qualified_name.
using Functions = std::map<std::string, Function>;

/// Such as "Conv" or "com.microsoft.Gelu".
std::string qualified_name(const std::string& domain, const std::string& name,
                           const std::string& overload = "");

/// Takes the version from an OperatorSetIdProto, if it is of the standard's domain.
void read_opset(Message message, int64_t& version);

void read_function(Message message, Functions& functions);

/// At least so many nodes come of one call. It takes no time to find, even if they are billions.
int64_t inlined_nodes(const Function& function, const Functions& functions, int64_t depth = 0);

/// Adds an AttributeProto. One that refers to an attribute of the enclosing function stands for
/// what that is bound to, or is left out.
void bind_attribute(Message attribute, const Bindings& enclosing, Bindings& bindings);

}  // namespace smalti::import::onnx
