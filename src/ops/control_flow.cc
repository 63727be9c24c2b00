#include "ops/families.h"

namespace smalti::ops {
namespace {

const graph::Subgraph& branch(const Args& args, bool taken) {
  return args.attributes().get<graph::Subgraph>(taken ? "then_branch" : "else_branch");
}

DType check_if(const Args& args, size_t output) {
  const auto type_in = [&](bool taken) {
    const graph::Subgraph& subgraph = branch(args, taken);
    const graph::Graph& graph = *subgraph.graph;
    require(graph.outputs.size() == args.output_count(), "a branch has {} outputs instead of {}",
            graph.outputs.size(), args.output_count());
    require(subgraph.own_inputs == 0, "a branch cannot have inputs");
    return graph.values[graph.outputs[output]].dtype;
  };
  require(type_in(true) == type_in(false), "the branches give output {} different types", output);
  return type_in(true);
}

std::vector<Tensor> compute_if(const Args& args, SubgraphRunner* subgraphs) {
  const graph::Subgraph& taken = branch(args, args.scalar(0) != 0);
  std::vector<Tensor> captured;
  for (size_t i = 0; i < taken.graph->inputs.size(); ++i) {
    captured.push_back(args.constant(taken.first_capture + i)->tensor());
  }
  return subgraphs->run(taken.graph, captured);
}

}  // namespace

Family control_flow() {
  return {{.name = "If",
           .max_outputs = kUnbounded,
           .attributes = "then_branch else_branch",
           .types = kBool,
           .check = check_if,
           .compute = compute_if,
           .runs_subgraphs = true}};
}

}  // namespace smalti::ops
