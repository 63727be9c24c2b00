// Only what depends on the inputs' elements runs on a device. Arithmetic on shapes and weights
// folds away in the plan, so it may use any operator.
#include <fmt/format.h>

#include <algorithm>

#include "ops/framework/operator.h"
#include "passes/check.h"

namespace smalti::passes {
namespace {

using Names = std::initializer_list<std::string_view>;

/// These only move elements, which may have any type.
const Names kMoves = {"Concat",  "DepthToSpace", "Expand",    "Flatten",        "Identity",
                      "Reshape", "SpaceToDepth", "Slice",     "Split",          "Squeeze",
                      "Tile",    "Transpose",    "Unsqueeze", "mxnet::SwapAxes"};

/// These take float32, as every activation does.
const Names kArithmetic = {"Add",
                           "AveragePool",
                           "BatchNormalization",
                           "Conv",
                           "ConvTranspose",
                           "Div",
                           "Dropout",
                           "Gather",
                           "Gemm",
                           "GlobalAveragePool",
                           "GlobalMaxPool",
                           "GroupNormalization",
                           "InstanceNormalization",
                           "LayerNormalization",
                           "MatMul",
                           "MaxPool",
                           "Mean",
                           "Mul",
                           "Pad",
                           "Pow",
                           "PRelu",
                           "ReduceL2",
                           "ReduceMax",
                           "ReduceMean",
                           "ReduceMin",
                           "ReduceProd",
                           "ReduceSum",
                           "ReduceSumSquare",
                           "Resize",
                           "Selu",
                           "Softmax",
                           "Sub",
                           "Sum",
                           "Swish",
                           "Upsample",
                           "com.microsoft.BiasGelu",
                           "com.microsoft.FastGelu",
                           "com.microsoft.FusedConv",
                           "com.microsoft.FusedGemm",
                           "com.microsoft.FusedMatMul",
                           "com.microsoft.Gelu",
                           "com.microsoft.QuickGelu",
                           "com.microsoft.SkipLayerNormalization"};

bool is_among(std::string_view name, Names names) { return std::ranges::count(names, name) > 0; }

bool is_square_or_cube(const ops::Args& args) {
  return args.constant(1) != nullptr && args.tensor(1).size() == 1 &&
         (args.scalar(1) == 2 || args.scalar(1) == 3);
}

/// What a device lacks for a node, to follow the operator's name. Nothing if it can run the node.
std::optional<std::string> lack_of(const ops::Args& args, const std::vector<bool>& is_data) {
  const graph::Node& node = args.node();
  const ops::Operator& entry = ops::operator_of(node);
  const bool is_cast = node.op == "Cast";
  if (!is_cast && entry.as_activation == nullptr && !is_among(node.op, kArithmetic) &&
      !is_among(node.op, kMoves)) {
    return "";
  }
  for (size_t input = 0; input < args.count(); ++input) {
    if (!args.has(input) || !is_data[node.inputs[input]]) continue;
    if (args.is_sequence(input)) return " on sequences";
    if (entry.static_inputs.contains(input) || (node.op == "Gather" && input == 1)) {
      return fmt::format(" with input {} computed from data", input);
    }
  }
  if (is_cast) {
    const DType from = args.dtype(0);
    const DType to = args.output_dtype();
    if (from == to || (from == DType::kUint8 && to == DType::kFloat32)) return std::nullopt;
    return fmt::format(" from {} to {}", name_of(from), name_of(to));
  }
  if (is_among(node.op, kMoves)) return std::nullopt;
  if (args.dtype(0) != DType::kFloat32) return fmt::format(" on {}", name_of(args.dtype(0)));
  if (node.op == "MaxPool" && args.has_output(1)) return " with indices";
  if (node.op == "Pow" && !is_square_or_cube(args)) return " with an exponent other than 2 or 3";
  if (node.op == "Dropout" && args.has(2) && (!args.constant(2) || args.scalar(2) != 0)) {
    return " in training";
  }
  if (node.op == "Resize" && args.attributes().get<std::string>("coordinate_transformation_mode",
                                                                "") == "tf_crop_and_resize") {
    return " with tf_crop_and_resize";
  }
  return std::nullopt;
}

}  // namespace

void check_for_device(const graph::Graph& graph) {
  std::vector<bool> is_data(graph.values.size());
  for (const graph::ValueId id : graph.inputs) is_data[id] = true;
  const auto holds_data = [&](graph::ValueId id) { return id != graph::kAbsent && is_data[id]; };

  std::set<std::string> lacks;
  for (const graph::Node& node : graph.nodes) {
    const ops::Operator& entry = ops::operator_of(node);
    if (entry.reads_only_shapes) continue;
    if (!entry.is_random && !entry.runs_subgraphs &&
        std::ranges::none_of(node.inputs, holds_data)) {
      continue;
    }
    if (const auto lack = lack_of({graph, node}, is_data)) {
      lacks.insert(fmt::format("the operator {}{}", node.origins[0].op, *lack));
    }
    for (const graph::ValueId id : node.outputs) {
      if (id != graph::kAbsent) is_data[id] = true;
    }
  }
  for (const graph::ValueId id : graph.outputs) {
    if (graph.values[id].is_sequence) lacks.insert("sequences");
  }
  if (lacks.empty()) return;
  fail<UnsupportedError>("the model needs what the device \"cuda\" lacks:\n  {}",
                         fmt::join(lacks, "\n  "));
}

}  // namespace smalti::passes
