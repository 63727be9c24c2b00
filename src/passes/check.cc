#include "passes/check.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "ops/control/control_flow.h"
#include "ops/framework/operator.h"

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

class Checker {
 public:
  Checker(Graph& graph, Lacks& lacks) : graph_(graph), lacks_(lacks) {}

  void run() {
    for (Node& node : graph_.nodes) {
      const ops::Operator* op = ops::find_operator(node.op);
      const bool is_known = op != nullptr && !op->internal;
      if (!is_known) lacks_.insert("the operator " + node.op);
      check_subgraphs(node, op);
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
        if (id != kAbsent) graph_.values[id].is_guessed = !typed;
      }
    }
  }

 private:
  void check_subgraphs(Node& node, const ops::Operator* op) {
    for (auto& [name, attribute] : node.attributes) {
      auto* subgraph = std::get_if<graph::Subgraph>(&attribute);
      if (subgraph == nullptr) continue;
      Graph inner = *subgraph->graph;

      for (size_t i = subgraph->own_inputs; i < inner.inputs.size(); ++i) {
        const graph::ValueId outer =
            node.inputs[subgraph->first_capture + i - subgraph->own_inputs];
        graph::Value& captured = inner.values[inner.inputs[i]];
        captured.dtype = graph_.values[outer].dtype;
        captured.is_sequence = graph_.values[outer].is_sequence;
        captured.is_guessed = graph_.values[outer].is_guessed;
      }
      if (op != nullptr && op->type_body != nullptr) {
        op->type_body({graph_, node}, inner);
        for (size_t i = 0; i < subgraph->own_inputs; ++i) {
          inner.values[inner.inputs[i]].is_guessed = !lacks_.empty();
        }
      }
      Checker(inner, lacks_).run();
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
    const size_t count = ops::own_input_count(node);
    require(count >= op->min_inputs && count <= op->max_inputs, "it cannot take {} inputs", count);
    require(args.output_count() <= op->max_outputs, "it cannot give {} outputs",
            args.output_count());
    // Only a kernel counts on its first output.
    require(args.has_output(0) || (args.output_count() > 0 &&
                                   (op->max_outputs == ops::kUnbounded || op->lower == nullptr)),
            "it has no output");
    bool typed = true;
    for (size_t input = 0; input < count; ++input) {
      const bool optional = input >= op->min_inputs && (op->max_inputs != ops::kUnbounded ||
                                                        (op->runs_subgraphs && input < 2));
      require(args.has(input) || optional, "input {} is missing", input);
      if (!args.has(input)) continue;
      if (graph_.values[node.inputs[input]].is_guessed) {
        typed = typed && op->static_inputs.contains(input);
      } else if (!op->runs_subgraphs && node.op != "Identity") {
        require(args.is_sequence(input) == op->sequence_inputs.contains(input),
                "input {} must {}be a sequence", input, args.is_sequence(input) ? "not " : "");
      }
    }
    if (typed) ops::check_input_types(args, *op);

    for (size_t output = 0; output < args.output_count(); ++output) {
      if (!args.has_output(output)) continue;
      graph::Value& value = graph_.values[node.outputs[output]];
      value.dtype = op->check != nullptr ? op->check(args, output) : args.dtype(0);
      value.is_sequence = op->gives_sequence != nullptr && op->gives_sequence(args, output);
    }
    return typed;
  }

  Graph& graph_;
  Lacks& lacks_;
};

}  // namespace

void check(Graph& graph, Lacks lacks) {
  Checker(graph, lacks).run();
  if (std::ranges::any_of(lacks, [](const std::string& lack) {
        return lack.find("com.microsoft.nchwc") != lack.npos;
      })) {
    fail<UnsupportedError>(
        "ONNX Runtime saved this model in its own blocked layout (NCHWc), for one kind of "
        "processor; "
        "use the original file, or save it again with the level ORT_ENABLE_EXTENDED");
  }
  if (!lacks.empty()) {
    fail<UnsupportedError>("the model needs what Smalti lacks:\n  {}", fmt::join(lacks, "\n  "));
  }
}

}  // namespace smalti::passes
