// An MXNet symbol with its weights, ready to run. Both of MXNet's interfaces are built on it.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "import/mxnet/params.h"
#include "import/mxnet/symbol.h"
#include "smalti/model.h"

namespace smalti::capi {

namespace mxnet = import::mxnet;

using NamedTensors = std::map<std::string, Tensor>;

/// From MXNet's numbers for it.
std::string device_named(int type, int id);

struct Blueprint {
  std::shared_ptr<const mxnet::Symbol> symbol;
  std::vector<mxnet::Entry> heads;
  mxnet::Weights weights;
  /// The variables that get a value on each run.
  std::map<std::string, DType> fed;
  std::string device = "cpu";
};

/// It never changes, so any number of handles and threads share one.
class Network {
 public:
  explicit Network(Blueprint blueprint);

  const Blueprint& blueprint() const { return blueprint_; }
  const Model& model() const { return model_; }

  /// Picks the model's inputs, in its order. Throws if one is missing.
  std::vector<Tensor> inputs_from(const NamedTensors& tensors) const;
  /// Without running or planning. Throws, naming the weight, if one does not fit these inputs.
  std::vector<Shape> output_shapes(std::span<const Tensor> inputs) const;
  void prepare(std::span<const Tensor> inputs) const;

 private:
  Blueprint blueprint_;
  /// As it was imported, so its weights still have their names.
  graph::Graph graph_;
  Model model_;
};

/// Every variable and operator output that `heads` depend on, in order.
std::vector<mxnet::Entry> internals(const mxnet::Symbol& symbol,
                                    const std::vector<mxnet::Entry>& heads, bool with_labels);

Tensor zeros(DType dtype, Shape shape);

/// MXNet's sizes have 32 bits.
std::vector<uint32_t> narrowed(const Shape& shape);

/// Copies all of a tensor's elements from or to a caller's array of `size` elements.
void copy_in(Tensor& tensor, const void* data, size_t size, std::string_view name);
void copy_out(const Tensor& tensor, void* data, size_t size, std::string_view name);

}  // namespace smalti::capi
