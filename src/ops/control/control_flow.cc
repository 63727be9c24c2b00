// Operators that run a subgraph. Each subgraph is planned and cached as the model itself is.
#include "ops/control/control_flow.h"

#include <algorithm>

#include "base/limits.h"
#include "ops/control/tensor_lists.h"
#include "ops/framework/families.h"

namespace smalti::ops {
namespace {

using graph::Subgraph;
using graph::Value;
using Tensors = std::vector<Tensor>;

const Value& input_of(const Subgraph& subgraph, size_t index) {
  return subgraph.graph->values[subgraph.graph->inputs[index]];
}

const Value& output_of(const Subgraph& subgraph, size_t index) {
  return subgraph.graph->values[subgraph.graph->outputs[index]];
}

bool have_one_type(const Value& a, const Value& b) {
  return a.dtype == b.dtype && a.is_sequence == b.is_sequence;
}

void require_signature(const Subgraph& subgraph, size_t inputs, size_t outputs) {
  require(subgraph.own_inputs == inputs && subgraph.graph->outputs.size() == outputs,
          "a subgraph has {} inputs and {} outputs instead of {} and {}", subgraph.own_inputs,
          subgraph.graph->outputs.size(), inputs, outputs);
}

/// Runs a subgraph on its own inputs and on what it captures.
Tensors run(const Args& args, const Subgraph& subgraph, Tensors inputs, SubgraphRunner& runner) {
  for (size_t i = 0; subgraph.own_inputs + i < subgraph.graph->inputs.size(); ++i) {
    inputs.push_back(args.tensor(subgraph.first_capture + i));
  }
  return runner.run(subgraph.graph, inputs);
}

Tensors inputs_in(const Args& args, size_t first, size_t end) {
  Tensors inputs;
  for (size_t input = first; input < end; ++input) inputs.push_back(args.tensor(input));
  return inputs;
}

const Subgraph& body_of(const Args& args) { return args.attributes().get<Subgraph>("body"); }

/// The body's inputs have the types of the node's, from `first` on. Its check counts them.
void type_body_from(const Args& args, size_t first, graph::Graph& body) {
  const size_t count = std::min(body_of(args).own_inputs + first, own_input_count(args.node()));
  for (size_t input = first; input < count; ++input) {
    if (!args.has(input)) continue;
    Value& value = body.values[body.inputs[input - first]];
    value.dtype = args.dtype(input);
    value.is_sequence = args.is_sequence(input);
  }
}

/// What a body gives at each turn, to be stacked at the end.
class Collector {
 public:
  Collector(const Subgraph& body, size_t first)
      : body_(body), first_(first), lists_(body.graph->outputs.size() - first) {}

  /// Takes the collected outputs off the end of `outputs`.
  void take(Tensors& outputs) {
    for (size_t i = 0; i < lists_.size(); ++i) {
      // A loop that never ends must not take all memory.
      bytes_ += static_cast<int64_t>(outputs[first_ + i].size_bytes() + sizeof(Tensor));
      lists_[i].push_back(std::move(outputs[first_ + i]));
    }
    check_limit(Limit::kTensorBytes, bytes_, "the size of a loop's outputs");
    outputs.resize(first_);
  }

  size_t count() const { return lists_.size(); }
  Tensors& list(size_t index) { return lists_[index]; }
  Tensor stacked(size_t index, int64_t axis = 0) const {
    if (lists_[index].empty()) return {output_of(body_, first_ + index).dtype, {0}};
    return stack(lists_[index], axis);
  }

 private:
  const Subgraph& body_;
  size_t first_;
  std::vector<Tensors> lists_;
  int64_t bytes_ = 0;
};

// If

const Subgraph& branch(const Args& args, bool taken) {
  return args.attributes().get<Subgraph>(taken ? "then_branch" : "else_branch");
}

DType check_if(const Args& args, size_t output) {
  for (const bool taken : {true, false}) {
    require_signature(branch(args, taken), 0, args.output_count());
  }
  const Value& value = output_of(branch(args, true), output);
  require(have_one_type(value, output_of(branch(args, false), output)),
          "the branches give output {} different types", output);
  return value.dtype;
}

// Loop: its inputs are a count, a condition and the state. Its body's are the turn, the condition
// and the state, and the body gives the condition, the state and what is collected.

size_t loop_states(const Args& args) {
  return std::max<size_t>(own_input_count(args.node()), 2) - 2;
}

void type_loop_body(const Args& args, graph::Graph& body) {
  type_body_from(args, 0, body);
  for (size_t i = 0; i < std::min<size_t>(body_of(args).own_inputs, 2); ++i) {
    body.values[body.inputs[i]].dtype = i == 0 ? DType::kInt64 : DType::kBool;
    body.values[body.inputs[i]].is_sequence = false;
  }
}

DType check_loop(const Args& args, size_t output) {
  const Subgraph& body = body_of(args);
  const size_t states = loop_states(args);
  require_signature(body, 2 + states, 1 + std::max(args.output_count(), states));
  for (size_t i = 0; i <= states; ++i) {
    require(have_one_type(output_of(body, i), input_of(body, 1 + i)),
            "the body changes the type of its input {}", 1 + i);
  }
  return output_of(body, 1 + output).dtype;
}

Tensors compute_loop(const Args& args, SubgraphRunner* runner) {
  const Subgraph& body = body_of(args);
  const size_t own = own_input_count(args.node());
  const auto is_given = [&](size_t input) { return input < own && args.has(input); };
  const double turns = is_given(0) ? args.scalar(0) : std::numeric_limits<double>::infinity();
  require(is_given(0) || is_given(1), "it has neither a count nor a condition, so it cannot end");
  const auto scalar = []<class T>(T value) { return Tensor(dtype_of<T>(), {}, &value).clone(); };
  const auto holds = [](const Tensor& condition) {
    require(condition.size() == 1, "the condition must be one value");
    return *static_cast<const uint8_t*>(condition.data()) != 0;
  };

  Tensors state = inputs_in(args, 2, own);
  state.insert(state.begin(), scalar(!is_given(1) || args.scalar(1) != 0));
  Collector collected(body, state.size());
  for (int64_t turn = 0; static_cast<double>(turn) < turns && (!is_given(1) || holds(state[0]));
       ++turn) {
    state.insert(state.begin(), scalar(turn));
    state = run(args, body, std::move(state), *runner);
    collected.take(state);
  }
  state.erase(state.begin());
  for (size_t i = 0; i < collected.count(); ++i) state.push_back(collected.stacked(i));
  return state;
}

// Scan: its inputs are the state and then what is scanned. In opset 8 the lengths of a batch's
// sequences come first, and everything has a batch axis.

size_t first_scan_input(const Args& args) { return args.opset() < 9 ? 1 : 0; }

size_t scan_states(const Args& args) {
  const auto given = static_cast<int64_t>(own_input_count(args.node()) - first_scan_input(args));
  const int64_t scanned = args.attributes().get<int64_t>("num_scan_inputs");
  require(scanned >= 1 && scanned <= given, "it cannot scan {} of {} inputs", scanned, given);
  return given - scanned;
}

DType check_scan(const Args& args, size_t output) {
  const Subgraph& body = body_of(args);
  const size_t first = first_scan_input(args);
  const size_t own = own_input_count(args.node());
  require(own > first, "it has nothing to scan");
  require_support(first == 0 || !args.has(0), "sequence lengths");
  require_signature(body, own - first, std::max(args.output_count(), scan_states(args)));
  for (size_t input = first; input < own; ++input) {
    require(args.has(input) && !args.is_sequence(input), "input {} must be a tensor", input);
    require(input - first >= scan_states(args) ||
                have_one_type(output_of(body, input - first), input_of(body, input - first)),
            "the body changes the type of its input {}", input - first);
  }
  return output_of(body, output).dtype;
}

Tensors scan(const Args& args, Tensors inputs, SubgraphRunner& runner) {
  const auto setting = [&](std::string_view name, size_t index) {
    const Ints* listed = args.attributes().find<Ints>(name);
    return listed != nullptr && index < listed->size() ? (*listed)[index] : 0;
  };
  const Tensors scanned(inputs.begin() + static_cast<ptrdiff_t>(scan_states(args)), inputs.end());
  Tensors state = std::move(inputs);
  state.resize(scan_states(args));
  std::vector<int> axes;
  for (size_t i = 0; i < scanned.size(); ++i) {
    axes.push_back(normalize_axis(setting("scan_input_axes", i), std::ssize(scanned[i].shape())));
    require(scanned[i].shape()[axes[i]] == scanned[0].shape()[axes[0]],
            "the scanned inputs differ in length");
  }

  const int64_t turns = scanned[0].shape()[axes[0]];
  Collector collected(body_of(args), state.size());
  for (int64_t turn = 0; turn < turns; ++turn) {
    for (size_t i = 0; i < scanned.size(); ++i) {
      const bool reversed = setting("scan_input_directions", i) + setting("directions", i) != 0;
      state.push_back(item_of(scanned[i], axes[i], reversed ? turns - 1 - turn : turn));
    }
    state = run(args, body_of(args), std::move(state), runner);
    collected.take(state);
  }
  for (size_t i = 0; i < collected.count(); ++i) {
    if (setting("scan_output_directions", i) != 0) {
      std::reverse(collected.list(i).begin(), collected.list(i).end());
    }
    state.push_back(collected.stacked(i, setting("scan_output_axes", i)));
  }
  return state;
}

/// Calls `work` on item i of every input, for each i, and lists each of its outputs.
template <class Item, class Work>
Collector map_items(const Subgraph& body, int64_t count, size_t inputs, Item item, Work work) {
  Collector collected(body, 0);
  for (int64_t index = 0; index < count; ++index) {
    Tensors items;
    for (size_t input = 0; input < inputs; ++input) items.push_back(item(input, index));
    Tensors outputs = work(std::move(items));
    collected.take(outputs);
  }
  return collected;
}

Tensors compute_scan(const Args& args, SubgraphRunner* runner) {
  Tensors inputs = inputs_in(args, first_scan_input(args), own_input_count(args.node()));
  if (args.opset() >= 9) return scan(args, std::move(inputs), *runner);
  for (const Tensor& input : inputs) {
    require(!input.shape().empty() && input.shape()[0] == inputs[0].shape()[0],
            "the inputs must have one batch size");
  }
  const Collector rows = map_items(
      body_of(args), inputs[0].shape()[0], inputs.size(),
      [&](size_t input, int64_t row) { return item_of(inputs[input], 0, row); },
      [&](Tensors items) { return scan(args, std::move(items), *runner); });
  Tensors outputs;
  for (size_t i = 0; i < rows.count(); ++i) outputs.push_back(rows.stacked(i));
  return outputs;
}

// SequenceMap

void type_map_body(const Args& args, graph::Graph& body) {
  type_body_from(args, 0, body);
  for (size_t i = 0; i < body_of(args).own_inputs; ++i) {
    body.values[body.inputs[i]].is_sequence = false;
  }
}

DType check_map(const Args& args, size_t output) {
  const size_t own = own_input_count(args.node());
  require_signature(body_of(args), own, args.output_count());
  require(args.is_sequence(0) && (own < 2 || args.has(1)), "input 0 must be a sequence");
  return output_of(body_of(args), output).dtype;
}

Tensors compute_map(const Args& args, SubgraphRunner* runner) {
  const size_t count = args.tensor(0).items()->size();
  const auto item = [&](size_t input, int64_t index) {
    const Tensors* items = args.tensor(input).items();
    require(items == nullptr || items->size() == count, "the sequences differ in length");
    return items != nullptr ? (*items)[index] : args.tensor(input);
  };
  Collector mapped =
      map_items(body_of(args), static_cast<int64_t>(count), own_input_count(args.node()), item,
                [&](Tensors items) { return run(args, body_of(args), std::move(items), *runner); });
  Tensors outputs;
  for (size_t i = 0; i < mapped.count(); ++i) {
    outputs.push_back(Tensor::sequence(output_of(body_of(args), i).dtype, mapped.list(i)));
  }
  return outputs;
}

}  // namespace

size_t own_input_count(const graph::Node& node) {
  size_t count = node.inputs.size();
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* subgraph = std::get_if<Subgraph>(&attribute)) {
      count = std::min(count, subgraph->first_capture);
    }
  }
  return count;
}

const Subgraph* known_branch(const Args& args) {
  return args.node().op == "If" && args.constant(0) ? &branch(args, args.scalar(0) != 0) : nullptr;
}

Family control_flow() {
  return {
      {.name = "If",
       .max_outputs = kUnbounded,
       .attributes = "then_branch else_branch",
       .types = kBool,
       .check = check_if,
       .compute =
           [](const Args& args, SubgraphRunner* runner) {
             return run(args, *known_branch(args), {}, *runner);
           },
       .runs_subgraphs = true,
       .gives_sequence = [](const Args& args,
                            size_t i) { return output_of(branch(args, true), i).is_sequence; }},
      {.name = "Loop",
       .min_inputs = 0,
       .max_inputs = kUnbounded,
       .max_outputs = kUnbounded,
       .attributes = "body",
       .check = check_loop,
       .compute = compute_loop,
       .runs_subgraphs = true,
       .type_body = type_loop_body,
       .gives_sequence =
           [](const Args& args, size_t i) {
             return i < loop_states(args) && output_of(body_of(args), 1 + i).is_sequence;
           }},
      {.name = "Scan",
       .min_inputs = 0,
       .max_inputs = kUnbounded,
       .max_outputs = kUnbounded,
       .attributes = "body directions num_scan_inputs scan_input_axes scan_input_directions "
                     "scan_output_axes scan_output_directions",
       .check = check_scan,
       .compute = compute_scan,
       .runs_subgraphs = true,
       .type_body = [](const Args& args,
                       graph::Graph& body) { type_body_from(args, first_scan_input(args), body); }},
      {.name = "SequenceMap",
       .max_inputs = kUnbounded,
       .max_outputs = kUnbounded,
       .attributes = "body",
       .check = check_map,
       .compute = compute_map,
       .runs_subgraphs = true,
       .type_body = type_map_body,
       .gives_sequence = always_sequence},
  };
}

}  // namespace smalti::ops
