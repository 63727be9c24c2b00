// Rewrites of a graph, each in a file of its name. Those that need shapes are in plan/.
//
// No rewrite may make a row's result depend on the batch size. So one that can change bits must
// decide from constants alone, and one that looks at other shapes must keep the bits.
#pragma once

#include <map>

#include "graph/graph.h"
#include "ops/framework/backend.h"

namespace smalti::passes {

/// Makes a checked graph compute in float32 what it would in float16, which is then only how its
/// inputs, outputs and weights are stored, and what a Cast rounds to.
void widen_halves(graph::Graph& graph);

/// Runs the rewrites that need no shapes, once at load, on a checked graph and its subgraphs.
void simplify(graph::Graph& graph, const ops::Backend& backend);

void remove_identities(graph::Graph& graph);
void fold_constants(graph::Graph& graph, bool dequantizes);
void keep_quantized_weights(graph::Graph& graph);
void fold_channel_grids(graph::Graph& graph);
void fold_channel_scaling(graph::Graph& graph);
void fold_layer_scale(graph::Graph& graph);
void fold_pixel_scaling(graph::Graph& graph);
/// Also drops the values that no node uses.
void remove_dead_nodes(graph::Graph& graph);
void load_constants(graph::Graph& graph);

struct Precision {
  /// The least that the user allows. With int8, bfloat16 serves where it is faster.
  enum Least { kFloat32, kBfloat16, kInt8 } least = kFloat32;
  /// The same for nodes that must stay higher, by name.
  std::map<std::string, Least> layers;

  Least least_for(const graph::Node& node) const;
};

/// Runs the rewrites that need shapes, once for each plan.
void fuse(graph::Graph& graph, const ops::Backend& backend, const Precision& precision);

/// Also notes in Node::quantization the grid that each product's input lies on.
void recognize_rounding(graph::Graph& graph);
void choose_precisions(graph::Graph& graph, const Precision& precision);
void recognize_activations(graph::Graph& graph);
void recognize_layer_norms(graph::Graph& graph);
void fuse_attention(graph::Graph& graph, const Precision& precision);
void find_tokens(graph::Graph& graph);
void fuse_padding(graph::Graph& graph);
void fuse_cropping(graph::Graph& graph);
void nest_concats(graph::Graph& graph);
void fuse_additions(graph::Graph& graph);
void fuse_activations(graph::Graph& graph);
void fuse_channel_factors(graph::Graph& graph);
void drop_unused_rows(graph::Graph& graph);
void narrow_storage(graph::Graph& graph);
void chain_convolutions(graph::Graph& graph);

}  // namespace smalti::passes
