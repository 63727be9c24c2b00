#include "ops/framework/operator.h"

#include <unordered_map>

#include "ops/framework/families.h"

namespace smalti::ops {
namespace {

const auto& registry = *[] {
  auto* all = new std::unordered_map<std::string_view, Operator>;  // runs may outlive main
  for (const auto family : {activations,
                            attention,
                            binary_operators,
                            casts,
                            control_flow,
                            convolution_chains,
                            convolutions,
                            einsum,
                            functions,
                            fused_layers,
                            generators,
                            indexing,
                            losses,
                            matrix_products,
                            mxnet_detection,
                            mxnet_pooling,
                            mxnet_shapes,
                            normalizations,
                            orderings,
                            poolings,
                            quantization,
                            random_numbers,
                            rearrangements,
                            recurrence,
                            reductions,
                            reshapes,
                            resizes,
                            sampling,
                            scatter,
                            selections,
                            sequences,
                            signals,
                            slicing,
                            transformers,
                            transposed_convolutions,
                            deformable_convolutions,
                            retired_operators}) {
    for (const Operator& entry : family()) all->emplace(entry.name, entry);
  }
  return all;
}();

}  // namespace

const Operator* find_operator(std::string_view name) {
  const auto found = registry.find(name);
  return found == registry.end() ? nullptr : &found->second;
}

std::vector<const Operator*> public_operators() {
  std::vector<const Operator*> listed;
  for (const auto& [name, entry] : registry) {
    if (!entry.internal && !name.starts_with("mxnet::")) listed.push_back(&entry);
  }
  return listed;
}

const Operator& operator_of(const graph::Node& node) { return registry.at(node.op); }

bool expands(const Args& args) {
  const Operator& entry = operator_of(args.node());
  return entry.expand != nullptr && (entry.expands_if == nullptr || entry.expands_if(args));
}

void check_input_types(const Args& args, const Operator& entry) {
  if (!args.has(0)) return;
  for (size_t input = 1; input < args.count() && !entry.runs_subgraphs; ++input) {
    require(!args.has(input) || entry.static_inputs.contains(input) ||
                entry.own_types.contains(input) || args.dtype(input) == args.dtype(0),
            "input {} is {}, but input 0 is {}", input,
            args.has(input) ? name_of(args.dtype(input)) : "", name_of(args.dtype(0)));
  }
  require_support(entry.types.contains(args.dtype(0)), name_of(args.dtype(0)));
}

DType check_indices(const Args& args, size_t /*output*/) {
  require(kIndices.contains(args.dtype(1)), "the indices must be int32 or int64, but are {}",
          name_of(args.dtype(1)));
  return args.dtype(0);
}

}  // namespace smalti::ops
