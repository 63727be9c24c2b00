#include "passes/passes.h"

namespace smalti::passes {

void simplify(graph::Graph& graph, const ops::Backend& backend) {
  for (graph::Node& node : graph.nodes) {
    for (auto& [name, attribute] : node.attributes) {
      auto* subgraph = std::get_if<graph::Subgraph>(&attribute);
      if (subgraph == nullptr) continue;
      graph::Graph inner = *subgraph->graph;
      simplify(inner, backend);
      subgraph->graph = std::make_shared<const graph::Graph>(std::move(inner));
    }
  }
  remove_identities(graph);
  remove_dead_nodes(graph);
  if (backend.is_cpu()) {
    fold_constants(graph, /*dequantizes=*/false);
    keep_quantized_weights(graph);
    remove_dead_nodes(graph);
  }
  fold_constants(graph, /*dequantizes=*/true);
  if (backend.is_cpu()) fold_channel_grids(graph);
  fold_channel_scaling(graph);
  if (backend.is_cpu()) fold_layer_scale(graph);
  fold_pixel_scaling(graph);
  remove_dead_nodes(graph);
  load_constants(graph);
}

void fuse(graph::Graph& graph, const ops::Backend& backend, const Precision& precision) {
  const bool is_for_cpu = backend.is_cpu();
  if (is_for_cpu) recognize_rounding(graph);
  choose_precisions(graph, precision);
  recognize_activations(graph);
  recognize_layer_norms(graph);
  drop_unused_rows(graph);
  if (is_for_cpu) fuse_attention(graph, precision);
  find_tokens(graph);
  fuse_padding(graph);
  fuse_cropping(graph);
  fuse_additions(graph);
  fuse_activations(graph);
  if (is_for_cpu) fuse_channel_factors(graph);
  nest_concats(graph);
  narrow_storage(graph);
  if (is_for_cpu) chain_convolutions(graph);
}

}  // namespace smalti::passes
