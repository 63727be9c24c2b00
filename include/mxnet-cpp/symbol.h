#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "mxnet-cpp/ndarray.h"

namespace mxnet {
namespace cpp {

class Executor;

/// A graph and a choice of its outputs.
class Symbol {
 public:
  using Arrays = std::map<std::string, NDArray>;
  using Requests = std::map<std::string, OpReqType>;

  Symbol() = default;
  static Symbol Load(const std::string& path);
  static Symbol LoadJSON(const std::string& json);

  std::vector<std::string> ListArguments() const;
  std::vector<std::string> ListAuxiliaryStates() const;
  std::vector<std::string> ListOutputs() const;

  /// The same graph, with every variable and every node's output as its outputs.
  Symbol GetInternals() const;
  /// One of the outputs.
  Symbol operator[](int index) const;
  Symbol operator[](const std::string& name) const;
  /// The outputs of several symbols that come from one loaded graph.
  static Symbol Group(const std::vector<Symbol>& symbols);

  /// Binds the arrays themselves, so what is written into them later is seen. Labels may be left
  /// out, but no weight. Gradients are ignored. The caller deletes the result.
  Executor* SimpleBind(const Context& context, const Arrays& arguments,
                       const Arrays& gradients = Arrays(), const Requests& requests = Requests(),
                       const Arrays& auxiliaries = Arrays()) const;

  /// The same, with arrays in the order of ListArguments and ListAuxiliaryStates. The last two
  /// arguments change nothing.
  Executor* Bind(const Context& context, const std::vector<NDArray>& arguments,
                 const std::vector<NDArray>& gradients, const std::vector<OpReqType>& requests,
                 const std::vector<NDArray>& auxiliaries,
                 const std::map<std::string, Context>& contexts = std::map<std::string, Context>(),
                 Executor* shared = nullptr) const;

  /// Puts the arrays in the order that Executor's constructor takes, with handles to nothing for
  /// those that are left out.
  void InferExecutorArrays(const Context& context, std::vector<NDArray>* argument_list,
                           std::vector<NDArray>* gradient_list,
                           std::vector<OpReqType>* request_list,
                           std::vector<NDArray>* auxiliary_list, const Arrays& arguments,
                           const Arrays& gradients = Arrays(),
                           const Requests& requests = Requests(),
                           const Arrays& auxiliaries = Arrays()) const;

  /// Copies the known arguments into `arguments`. Where MXNet would make up noise for the rest,
  /// this leaves them out.
  void InferArgsMap(const Context& context, Arrays* arguments, const Arrays& known) const;

  struct State;

 private:
  std::shared_ptr<const State> state_;
};

}  // namespace cpp
}  // namespace mxnet
