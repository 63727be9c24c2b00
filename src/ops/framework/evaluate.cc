#include "ops/framework/evaluate.h"

#include "base/os/memory.h"
#include "base/shape.h"
#include "ops/framework/expansion.h"
#include "ops/framework/lowering.h"
#include "threads/float_mode.h"

namespace smalti::ops {
namespace {

/// Far above any real model's, and it bounds the work on a shape.
constexpr size_t kMaxRank = 32;

std::vector<Tensor> run_once(const Schedule& schedule) {
  std::vector<std::byte*> buffers;
  std::vector<std::shared_ptr<Memory>> blocks;
  for (const Buffer& buffer : schedule.buffers) {
    blocks.push_back(buffer.data ? nullptr : std::make_shared<Memory>(buffer.bytes));
    buffers.push_back(buffer.data ? static_cast<std::byte*>(const_cast<void*>(buffer.data.get()))
                                  : blocks.back()->data());
  }
  for (const Step& step : schedule.steps) {
    const Memory scratch(step.scratch_bytes);
    step.run({step.operands.data(), buffers.data(), 1, scratch.data()});
  }
  std::vector<Tensor> outputs;
  outputs.reserve(schedule.outputs.size());
  for (const View& view : schedule.outputs) {
    outputs.emplace_back(view.dtype, view.shape, buffers[view.buffer], blocks[view.buffer]);
  }
  return outputs;
}

/// These are a third of the arithmetic on shapes, which is folded anew for each plan.
bool only_reshapes(const graph::Node& node) {
  return node.op == "Unsqueeze" || node.op == "Reshape" || node.op == "Squeeze";
}

/// Names the node and its inputs in any error.
template <class Work>
auto at_node(const Args& args, Work work) {
  try {
    return work();
  } catch (const Error&) {
    rethrow_at(args.describe());
  }
}

}  // namespace

bool is_foldable(const Args& args) {
  for (size_t input = 0; input < args.count(); ++input) {
    if (args.has(input) && !args.constant(input)) return false;
  }
  const Operator& entry = operator_of(args.node());
  return !entry.runs_subgraphs && !entry.is_random;
}

void infer(graph::Graph& graph, const graph::Node& node) {
  const Args args(graph, node);
  at_node(args, [&] {
    Shapes shapes = operator_of(node).infer(args);
    for (size_t i = 0; i < args.output_count(); ++i) {
      if (!args.has_output(i)) continue;
      if (shapes[i].size() > kMaxRank) fail<LimitError>("the rank is above {}", kMaxRank);
      graph::Value& value = graph.values[node.outputs[i]];
      checked_bytes(value.dtype, shapes[i]);
      value.shape = std::move(shapes[i]);
    }
  });
}

std::vector<graph::Node> expand(graph::Graph& graph, const graph::Node& node) {
  Expansion expansion(graph, node);
  at_node(expansion, [&] { operator_of(node).expand(expansion); });
  return std::move(expansion).nodes();
}

void evaluate(graph::Graph& graph, const graph::Node& node, SubgraphRunner* subgraphs) {
  const threads::FloatModeScope mode(threads::kKernelFloatMode);
  const Args args(graph, node);
  if (node.op == "Identity") {
    return graph.set_constant(node.outputs[0], graph.values[node.inputs[0]].constant);
  }
  if (expands(args)) {
    for (const graph::Node& part : expand(graph, node)) evaluate(graph, part);
    return;
  }
  const auto compute = operator_of(node).compute;
  std::vector<Tensor> results;
  if (compute != nullptr) {
    results = at_node(args, [&] { return compute(args, subgraphs); });
  } else if (only_reshapes(node)) {
    infer(graph, node);
    // It holds the elements but not their constant, which may come to hold it in turn.
    const auto source = std::make_shared<const Tensor>(args.tensor(0));
    results.emplace_back(source->dtype(), args.output_shape(), source->data(), source);
  } else {
    infer(graph, node);
    const Schedule schedule = lower(graph, node);
    results = at_node(args, [&] { return run_once(schedule); });
  }
  for (size_t i = 0, next = 0; i < args.output_count(); ++i) {
    if (!args.has_output(i)) continue;
    graph.set_constant(node.outputs[i],
                       graph::make_constant(std::move(results[compute != nullptr ? i : next++])));
  }
}

}  // namespace smalti::ops
