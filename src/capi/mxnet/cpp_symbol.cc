#include <algorithm>

#include "capi/mxnet/cpp_state.h"
#include "mxnet-cpp/executor.h"

namespace mxnet::cpp {
namespace {

namespace files = smalti::import::mxnet;
using smalti::capi::as_mxnet;
using SymbolState = Symbol::State;

Symbol parse(std::string_view json) {
  const auto graph = std::make_shared<const files::Symbol>(files::read_symbol(json));
  return SymbolState::wrap({graph, graph->heads});
}

std::vector<std::string> variables(const Symbol& symbol, bool auxiliary) {
  const SymbolState& state = SymbolState::of(symbol);
  std::vector<std::string> names;
  for (const files::Entry entry : smalti::capi::internals(*state.graph, state.heads, true)) {
    const files::SymbolNode& node = state.graph->nodes[entry.node];
    if (node.is_variable() && node.is_auxiliary == auxiliary) names.push_back(node.name);
  }
  return names;
}

std::vector<NDArray> in_order(const std::vector<std::string>& names, const Symbol::Arrays& arrays) {
  std::vector<NDArray> list;
  list.reserve(names.size());
  for (const std::string& name : names) {
    list.push_back(arrays.contains(name) ? arrays.at(name) : NDArray());
  }
  return list;
}

}  // namespace

Symbol Symbol::Load(const std::string& path) {
  return as_mxnet([&] {
    const smalti::MappedFile file(path);
    try {
      return parse(file.bytes());
    } catch (const smalti::Error&) {
      smalti::rethrow_at(path);
    }
  });
}

Symbol Symbol::LoadJSON(const std::string& json) {
  return as_mxnet([&] { return parse(json); });
}

std::vector<std::string> Symbol::ListArguments() const { return variables(*this, false); }

std::vector<std::string> Symbol::ListAuxiliaryStates() const { return variables(*this, true); }

std::vector<std::string> Symbol::ListOutputs() const {
  std::vector<std::string> names;
  for (const files::Entry head : SymbolState::of(*this).heads) {
    names.push_back(state_->graph->name_of(head));
  }
  return names;
}

Symbol Symbol::GetInternals() const {
  const SymbolState& state = SymbolState::of(*this);
  return SymbolState::wrap({state.graph, smalti::capi::internals(*state.graph, state.heads, true)});
}

Symbol Symbol::operator[](int index) const {
  const SymbolState& state = SymbolState::of(*this);
  if (index < 0 || index >= std::ssize(state.heads)) {
    throw dmlc::Error(
        fmt::format("there is no output {}; the symbol has {}", index, state.heads.size()));
  }
  return SymbolState::wrap({state.graph, {state.heads[index]}});
}

Symbol Symbol::operator[](const std::string& name) const {
  const std::vector<std::string> names = ListOutputs();
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) throw dmlc::Error("the symbol has no output \"" + name + '"');
  return (*this)[static_cast<int>(found - names.begin())];
}

Symbol Symbol::Group(const std::vector<Symbol>& symbols) {
  if (symbols.empty()) return {};
  SymbolState group = {SymbolState::of(symbols[0]).graph};
  for (const Symbol& symbol : symbols) {
    const SymbolState& state = SymbolState::of(symbol);
    if (state.graph != group.graph) throw dmlc::Error("a group must come from one loaded graph");
    group.heads.insert(group.heads.end(), state.heads.begin(), state.heads.end());
  }
  return SymbolState::wrap(std::move(group));
}

Executor* Symbol::SimpleBind(const Context& context, const Arrays& arguments,
                             const Arrays& gradients, const Requests& /*requests*/,
                             const Arrays& auxiliaries) const {
  const std::vector<std::string> names = ListArguments();
  return new Executor(*this, context, in_order(names, arguments), in_order(names, gradients), {},
                      in_order(ListAuxiliaryStates(), auxiliaries));
}

Executor* Symbol::Bind(const Context& context, const std::vector<NDArray>& arguments,
                       const std::vector<NDArray>& gradients,
                       const std::vector<OpReqType>& requests,
                       const std::vector<NDArray>& auxiliaries,
                       const std::map<std::string, Context>& /*contexts*/,
                       Executor* /*shared*/) const {
  return new Executor(*this, context, arguments, gradients, requests, auxiliaries);
}

void Symbol::InferExecutorArrays(const Context& /*context*/, std::vector<NDArray>* argument_list,
                                 std::vector<NDArray>* gradient_list,
                                 std::vector<OpReqType>* request_list,
                                 std::vector<NDArray>* auxiliary_list, const Arrays& arguments,
                                 const Arrays& gradients, const Requests& /*requests*/,
                                 const Arrays& auxiliaries) const {
  const std::vector<std::string> names = ListArguments();
  *argument_list = in_order(names, arguments);
  *gradient_list = in_order(names, gradients);
  request_list->assign(names.size(), kNullOp);
  *auxiliary_list = in_order(ListAuxiliaryStates(), auxiliaries);
}

void Symbol::InferArgsMap(const Context& /*context*/, Arrays* arguments,
                          const Arrays& known) const {
  for (const std::string& name : ListArguments()) {
    if (known.contains(name)) (*arguments)[name] = known.at(name);
  }
}

}  // namespace mxnet::cpp
