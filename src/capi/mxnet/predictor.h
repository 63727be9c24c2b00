// What a PredictorHandle stands for: a network, and inputs and outputs of its own.
#pragma once

#include <functional>

#include "capi/mxnet/network.h"

namespace smalti::capi {

using NamedShapes = std::map<std::string, Shape>;

class Predictor {
 public:
  using Monitor = std::function<void(const std::string& name, const Tensor& value)>;

  /// The blueprint's `fed` has the types of the inputs that are not float32.
  Predictor(Blueprint blueprint, const NamedShapes& shapes);

  /// Shares only the network. An input whose shape stays starts with a copy of its value.
  Predictor reshaped(const NamedShapes& shapes) const;

  void set_input(const std::string& name, const void* data, size_t size);
  void set_monitor(Monitor monitor, bool with_variables);
  void forward();

  std::vector<uint32_t>& output_shape(size_t index) { return output_shapes_[checked(index)]; }
  DType output_type(size_t index) const;
  void get_output(size_t index, void* data, size_t size) const;

 private:
  Predictor() = default;
  void bind();
  size_t checked(size_t output) const;
  void report();

  std::shared_ptr<const Network> network_;
  NamedTensors fed_;
  /// The same tensors, in the model's order.
  std::vector<Tensor> inputs_;
  /// Those that have been set since the network was made.
  NamedTensors new_weights_;
  std::vector<std::vector<uint32_t>> output_shapes_;
  std::vector<Tensor> outputs_;

  Monitor monitor_;
  bool monitors_variables_ = false;
  /// The network with all of its values as outputs. It is made on first use.
  std::shared_ptr<const Network> monitored_;
};

}  // namespace smalti::capi
