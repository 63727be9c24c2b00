#include "passes/check.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "ops/operator.h"

namespace smalti::passes {
namespace {

using graph::Graph;
using graph::kAbsent;
using graph::Node;
using Lacks = std::set<std::string>;

bool is_listed(std::string_view name, std::string_view list) {
  return !name.empty() && name.find(' ') == std::string_view::npos &&
         fmt::format(" {} ", list).find(fmt::format(" {} ", name)) != std::string::npos;
}

/// The inputs before those that are captured for subgraphs.
size_t own_input_count(const Node& node) {
  size_t count = node.inputs.size();
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* subgraph = std::get_if<graph::Subgraph>(&attribute)) {
      count = std::min(count, subgraph->first_capture);
    }
  }
  return count;
}

class Checker {
 public:
  Checker(Graph& graph, Lacks& lacks)
      : graph_(graph), lacks_(lacks), guessed_(graph.values.size()) {}

  void run() {
    for (Node& node : graph_.nodes) {
      const ops::Operator* op = ops::find_operator(node.op);
      const bool is_known = op != nullptr && !op->internal;
      if (!is_known) lacks_.insert("the operator " + node.op);
      check_subgraphs(node);
      const size_t known_lacks = lacks_.size();
      bool typed = false;
      try {
        typed = is_known && check_node(node, op);
      } catch (const UnsupportedError& error) {
        lacks_.insert(fmt::format("{} with {}", node.op, error.what()));
      } catch (const Error&) {
        // Once something is lacking, types may be stand-ins, and the model is refused anyway.
        if (known_lacks == 0) rethrow_at(describe(node.origins[0]));
      }
      for (const graph::ValueId id : node.outputs) {
        if (id != kAbsent) guessed_[id] = !typed;
      }
    }
  }

 private:
  void check_subgraphs(Node& node) {
    for (auto& [name, attribute] : node.attributes) {
      auto* subgraph = std::get_if<graph::Subgraph>(&attribute);
      if (subgraph == nullptr) continue;
      Graph inner = *subgraph->graph;
      Checker checker(inner, lacks_);
      for (size_t i = subgraph->own_inputs; i < inner.inputs.size(); ++i) {
        const graph::ValueId outer =
            node.inputs[subgraph->first_capture + i - subgraph->own_inputs];
        inner.values[inner.inputs[i]].dtype = graph_.values[outer].dtype;
        checker.guessed_[inner.inputs[i]] = guessed_[outer];
      }
      checker.run();
      subgraph->graph = std::make_shared<const Graph>(std::move(inner));
    }
  }

  /// Returns whether the outputs' types are now known.
  bool check_node(const Node& node, const ops::Operator* op) {
    for (const auto& [name, attribute] : node.attributes) {
      if (!is_listed(name, op->attributes)) {
        lacks_.insert(fmt::format("{} with the attribute {}", node.op, name));
      }
    }

    const ops::Args args(graph_, node);
    const size_t count = op->runs_subgraphs ? own_input_count(node) : args.count();
    require(count >= op->min_inputs && count <= op->max_inputs, "it cannot take {} inputs", count);
    require(args.output_count() <= op->max_outputs, "it cannot give {} outputs",
            args.output_count());
    require(args.has_output(0) || (op->max_outputs == ops::kUnbounded && args.output_count() > 0),
            "it has no output");
    bool typed = true;
    for (size_t input = 0; input < count; ++input) {
      const bool optional = input >= op->min_inputs && op->max_inputs != ops::kUnbounded;
      require(args.has(input) || optional, "input {} is missing", input);
      if (!args.has(input) || op->static_inputs.contains(input)) continue;
      typed = typed && !guessed_[node.inputs[input]];
      require(!typed || op->own_types.contains(input) || args.dtype(input) == args.dtype(0),
              "input {} is {}, but input 0 is {}", input, name_of(args.dtype(input)),
              name_of(args.dtype(0)));
    }
    if (typed) ops::require_support(op->types.contains(args.dtype(0)), name_of(args.dtype(0)));

    for (size_t output = 0; output < args.output_count(); ++output) {
      if (!args.has_output(output)) continue;
      graph_.values[node.outputs[output]].dtype =
          op->check != nullptr ? op->check(args, output) : args.dtype(0);
    }
    return typed;
  }

  Graph& graph_;
  Lacks& lacks_;
  /// The values that come from a node that could not be checked.
  std::vector<bool> guessed_;
};

}  // namespace

void check(Graph& graph, Lacks lacks) {
  Checker(graph, lacks).run();
  if (!lacks.empty()) {
    fail<UnsupportedError>("the model needs what Smalti lacks:\n  {}", fmt::join(lacks, "\n  "));
  }
}

}  // namespace smalti::passes
