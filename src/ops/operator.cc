#include "ops/operator.h"

#include <unordered_map>

#include "ops/families.h"

namespace smalti::ops {
namespace {

const auto& registry = *[] {
  auto* all = new std::unordered_map<std::string_view, Operator>;  // runs may outlive main
  for (const auto family :
       {activations,        attention,     binary_operators, casts,          control_flow,
        convolution_chains, convolutions,  generators,       indexing,       matrix_products,
        mxnet_detection,    mxnet_pooling, mxnet_shapes,     normalizations, poolings,
        reductions,         reshapes,      resizes,          scatter,        slicing}) {
    for (const Operator& entry : family()) all->emplace(entry.name, entry);
  }
  return all;
}();

}  // namespace

const Operator* find_operator(std::string_view name) {
  const auto found = registry.find(name);
  return found == registry.end() ? nullptr : &found->second;
}

const Operator& operator_of(const graph::Node& node) { return registry.at(node.op); }

}  // namespace smalti::ops
