#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "mxnet-cpp/symbol.h"

namespace mxnet {
namespace cpp {

/// A symbol bound to arrays. Any thread may use it, one at a time.
class Executor {
 public:
  /// Takes arrays in the order of ListArguments and ListAuxiliaryStates, and pays every first-call
  /// cost.
  Executor(const Symbol& symbol, Context context, const std::vector<NDArray>& arguments,
           const std::vector<NDArray>& gradients, const std::vector<OpReqType>& requests,
           const std::vector<NDArray>& auxiliaries);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  /// Fills `outputs`. If a weight has been written to, it makes a new plan first.
  void Forward(bool is_train);
  /// Throws.
  void Backward(const std::vector<NDArray>& head_gradients = std::vector<NDArray>());

  std::map<std::string, NDArray> arg_dict() const;
  std::map<std::string, NDArray> aux_dict() const;

  std::vector<NDArray> arg_arrays;
  std::vector<NDArray> grad_arrays;
  std::vector<NDArray> aux_arrays;
  std::vector<NDArray> outputs;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace cpp
}  // namespace mxnet
