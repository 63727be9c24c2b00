#include "capi/mxnet/network.h"

#include <algorithm>
#include <cstring>

#include "base/shape.h"
#include "capi/arguments.h"
#include "engine/model_internals.h"
#include "import/mxnet/convert.h"
#include "ops/framework/args.h"
#include "passes/check.h"
#include "passes/passes.h"
#include "passes/specialize.h"

namespace smalti::capi {
namespace {

Model build(const Blueprint& blueprint, graph::Graph& checked) {
  auto imported =
      mxnet::convert(*blueprint.symbol, blueprint.weights, blueprint.heads, blueprint.fed);
  checked = imported.graph;
  passes::check(checked, imported.lacks);
  passes::widen_halves(checked);
  return model_of(std::move(imported), {.device = blueprint.device});
}

/// The shape that the first input demands of another, if the node is a layer with weights.
std::optional<Shape> demanded_shape(const ops::Args& args, size_t input) {
  const std::string& op = args.node().op;
  if (args.rank(0) < 2) return std::nullopt;
  const int64_t channels = args.shape(0)[1];
  if (op == "BatchNormalization" || op == "InstanceNormalization") return Shape{channels};
  if (op == "mxnet::ShapeAlongAxis" && args.integer("axis", 0) == 1 && args.rank(1) == 1) {
    return args.shape(1)[0] == 1 ? args.shape(1) : Shape{channels};
  }
  if (input != 1 || args.rank(1) != args.rank(0)) return std::nullopt;
  Shape shape = args.shape(1);
  if (op == "ConvTranspose") {
    shape[0] = channels;
  } else if (op == "Conv" || op == "Gemm") {
    shape[1] = channels / std::max<int64_t>(args.integer("group", 1), 1);
  }
  return shape;
}

/// Throws for the first weight that does not fit the data that reaches it.
void check_weights(graph::Graph graph, const std::vector<std::optional<Shape>>& shapes) {
  for (const graph::Node& node : graph.nodes) {
    const ops::Args args(graph, node);
    if (!args.has(0) || !shapes[node.inputs[0]]) continue;
    graph.values[node.inputs[0]].shape = shapes[node.inputs[0]].value();
    for (size_t input = 1; input < args.count(); ++input) {
      if (!args.constant(input) || graph.values[node.inputs[input]].name.empty()) continue;
      const std::optional<Shape> shape = demanded_shape(args, input);
      if (!shape || *shape == args.shape(input)) continue;
      fail("{}: the weight \"{}\" is {}, but an input of {} needs {}", describe(node.origins[0]),
           graph.values[node.inputs[input]].name, to_string(args.shape(input)),
           to_string(args.shape(0)), to_string(*shape));
    }
  }
}

void check_size(const Tensor& tensor, const void* data, size_t size, std::string_view name) {
  if (size != static_cast<size_t>(tensor.size())) {
    fail("{} is {}, which has {} elements, but the size given is {}", name,
         describe(tensor.dtype(), tensor.shape()), tensor.size(), size);
  }
  if (size > 0) present(data, "the data");
}

}  // namespace

std::string device_named(int type, int id) {
  enum : int { kCpu = 1, kGpu = 2, kPinned = 3, kShared = 5 };
  require(type == kCpu || type == kGpu || type == kPinned || type == kShared,
          "the device type {} is unknown; the CPU is 1, and a GPU is 2", type);
  return type == kGpu ? fmt::format("cuda:{}", id) : "cpu";
}

Network::Network(Blueprint blueprint)
    : blueprint_(std::move(blueprint)), model_(build(blueprint_, graph_)) {}

std::vector<Tensor> Network::inputs_from(const NamedTensors& tensors) const {
  std::vector<Tensor> inputs;
  for (const ValueInfo& input : model_.inputs()) {
    const auto found = tensors.find(input.name);
    require(found != tensors.end(), "\"{}\" is not among the weights, nor given as an input",
            input.name);
    inputs.push_back(found->second);
  }
  return inputs;
}

std::vector<Shape> Network::output_shapes(std::span<const Tensor> inputs) const {
  std::vector<Shape> given;
  given.reserve(inputs.size());
  for (const Tensor& input : inputs) given.push_back(input.shape());
  try {
    // No shape in MXNet depends on data, so the first segment is the whole graph.
    const graph::Graph known =
        passes::specialize(std::make_shared<const graph::Graph>(graph_), given).planned;
    std::vector<Shape> shapes;
    shapes.reserve(known.outputs.size());
    for (const graph::ValueId id : known.outputs) shapes.push_back(known.values[id].shape);
    return shapes;
  } catch (const InvalidInputError&) {
    check_weights(graph_, passes::infer_shapes(graph_, given));
    throw;
  }
}

void Network::prepare(std::span<const Tensor> inputs) const {
  std::map<std::string, Shape> shapes;
  for (size_t i = 0; i < inputs.size(); ++i) shapes[model_.inputs()[i].name] = inputs[i].shape();
  model_.prepare(shapes);
}

std::vector<mxnet::Entry> internals(const mxnet::Symbol& symbol,
                                    const std::vector<mxnet::Entry>& heads, bool with_labels) {
  const std::vector<bool> needed = mxnet::needed_nodes(symbol, heads, with_labels);
  std::vector<mxnet::Entry> entries;
  for (size_t node = 0; node < needed.size(); ++node) {
    for (size_t output = 0; needed[node] && output < symbol.nodes[node].output_count; ++output) {
      entries.push_back({node, output});
    }
  }
  return entries;
}

Tensor zeros(DType dtype, Shape shape) {
  Tensor tensor(dtype, std::move(shape));
  std::memset(tensor.data(), 0, tensor.size_bytes());
  return tensor;
}

std::vector<uint32_t> narrowed(const Shape& shape) {
  if (std::any_of(shape.begin(), shape.end(), [](int64_t size) { return size > UINT32_MAX; })) {
    fail<LimitError>("the shape {} does not fit MXNet's 32-bit sizes", to_string(shape));
  }
  return {shape.begin(), shape.end()};
}

void copy_in(Tensor& tensor, const void* data, size_t size, std::string_view name) {
  check_size(tensor, data, size, name);
  if (size > 0) std::memmove(tensor.data(), data, tensor.size_bytes());
}

void copy_out(const Tensor& tensor, void* data, size_t size, std::string_view name) {
  check_size(tensor, data, size, name);
  if (size > 0) std::memmove(data, tensor.data(), tensor.size_bytes());
}

}  // namespace smalti::capi
