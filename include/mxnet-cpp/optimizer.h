// Enough for a program that both trains and predicts to compile. No optimizer can be made.
#pragma once

#include <string>

#include "mxnet-cpp/ndarray.h"

namespace mxnet {
namespace cpp {

class Optimizer {
 public:
  virtual ~Optimizer() = default;
  template <class T>
  Optimizer* SetParam(const std::string& /*name*/, const T& /*value*/) {
    return this;
  }
  virtual void Update(int index, NDArray weight, NDArray gradient) = 0;
};

struct OptimizerRegistry {
  /// Throws.
  static Optimizer* Find(const std::string& name);
};

}  // namespace cpp
}  // namespace mxnet
