#include "import/mxnet/convert.h"

#include <algorithm>

#include "base/shape.h"
#include "import/mxnet/builder.h"
#include "import/mxnet/signature.h"

namespace smalti::import::mxnet {
namespace {

/// Notes for training, for placement and for cuDNN, which may also end a longer name.
bool is_note(std::string_view attribute) {
  constexpr std::string_view kNotes[] = {"__",        "ctx_group",       "lr_mult",
                                         "wd_mult",   "force_mirroring", "mirror_stage",
                                         "workspace", "cudnn_off",       "cudnn_tune"};
  return std::any_of(std::begin(kNotes), std::end(kNotes),
                     [&](std::string_view note) { return attribute.ends_with(note); });
}

class Conversion {
 public:
  Conversion(const Symbol& symbol, const Weights& weights, const std::map<std::string, DType>& fed)
      : symbol_(symbol), weights_(weights), fed_(fed), results_(symbol.nodes.size()) {}

  ImportedModel run(const std::vector<Entry>& heads) {
    const int64_t version = symbol_.version;
    model_.info.format = "MXNet";
    model_.info.producer = "MXNet";
    model_.info.producer_version =
        fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
    std::vector<bool> needed = needed_nodes(symbol_, heads);
    for (size_t index = 0; index < needed.size(); ++index) {
      if (needed[index] && !symbol_.nodes[index].is_variable()) add_node(index);
    }
    for (const Entry head : heads) model_.graph.outputs.push_back(resolve(head));

    // The settings of a node that is lacking have not been checked.
    if (!model_.lacks.empty()) needed.assign(needed.size(), false);
    describe_ends(heads, implied_shapes(symbol_, weights_, needed));
    return std::move(model_);
  }

 private:
  ValueId resolve(Entry entry) {
    const SymbolNode& node = symbol_.nodes[entry.node];
    if (node.is_variable() && results_[entry.node].empty()) {
      // Variables of one name are one variable.
      const auto [known, is_new] = variables_.try_emplace(node.name);
      if (is_new) known->second = add_variable(entry.node);
      results_[entry.node] = {known->second};
    }
    const Values& outputs = results_[entry.node];
    if (entry.output < outputs.size()) return outputs[entry.output];
    if (find_converter(node.op) != nullptr || node.is_variable()) {
      model_.lacks.insert(fmt::format("output {} of {}", entry.output, node.op));
    }
    return stand_in();
  }

  /// For the output of what is lacking, so that all the rest can be listed too.
  ValueId stand_in() { return model_.graph.add_value({}); }

  ValueId add_variable(size_t index) {
    const SymbolNode& node = symbol_.nodes[index];
    const auto stored = weights_.by_name.find(node.name);
    const auto fed = fed_.find(node.name);
    const ValueId id = model_.graph.add_value({.name = node.name});
    // Some checkpoints hold a stray batch of data.
    if (fed == fed_.end() && stored != weights_.by_name.end() && !node.looks_like_data()) {
      model_.graph.set_constant(id, stored->second);
      model_.info.parameters += element_count(stored->second->shape());
      return id;
    }
    require(fed != fed_.end() || !node.looks_like_weight(), "the weight \"{}\" is missing: {}",
            node.name, weights_.likely_cause);
    model_.graph.values[id].dtype =
        fed != fed_.end()
            ? fed->second
            : dtype_of_code(std::max<int64_t>(node.settings.integer("__dtype__", 0), 0));
    inputs_[index] = id;
    return id;
  }

  void add_node(size_t index) {
    const SymbolNode& node = symbol_.nodes[index];
    ++model_.info.operators[node.op];
    const Converter* converter = find_converter(node.op);
    if (converter == nullptr) {
      model_.lacks.insert(node.op == "Custom" ? "the operator Custom, which calls Python code"
                                              : "the operator " + node.op);
      return;
    }
    for (const auto& [name, value] : node.settings.entries) {
      if (!converter->attributes.empty() && !is_among(name, converter->attributes) &&
          !node.has_remarks && !is_note(name) && node.settings.has(name)) {
        model_.lacks.insert(fmt::format("{} with the attribute {}", node.op, name));
      }
    }

    const auto resolver = [this](Entry entry) { return resolve(entry); };
    Builder builder(model_.graph, node, resolver);
    try {
      results_[index] = converter->convert(builder);
    } catch (const UnsupportedError& error) {
      model_.lacks.insert(fmt::format("{} with {}", node.op, error.what()));
      for (size_t i = 0; i < node.output_count; ++i) results_[index].push_back(stand_in());
    } catch (const Error&) {
      rethrow_at(graph::describe({node.op, node.name}));
    }
    for (size_t output = 0; output < results_[index].size(); ++output) {
      // A value has one name, so an operator that passes its input on gets a node of its own.
      ValueId& id = results_[index][output];
      if (!model_.graph.values[id].name.empty()) id = builder.emit("Identity", {id});
      model_.graph.values[id].name = symbol_.name_of({index, output});
    }
  }

  void describe_ends(const std::vector<Entry>& heads, const std::vector<KnownShape>& shapes) {
    for (const auto& [index, id] : inputs_) {
      const graph::Value& value = model_.graph.values[id];
      model_.graph.inputs.push_back(id);
      model_.inputs.push_back({value.name, value.dtype, shapes[index]});
    }
    // Gluon gives several nodes one name, but outputs are looked up by theirs.
    std::map<std::string, int> uses;
    for (const Entry head : heads) {
      std::string name = symbol_.name_of(head);
      if (const int use = ++uses[name]; use > 1) name += fmt::format("#{}", use);
      model_.outputs.push_back({.name = name, .shape = shapes[head.node]});
    }
  }

  const Symbol& symbol_;
  const Weights& weights_;
  const std::map<std::string, DType>& fed_;
  ImportedModel model_;
  /// The outputs of each of the symbol's nodes.
  std::vector<Values> results_;
  std::map<std::string, ValueId> variables_;
  /// By their places in the symbol.
  std::map<size_t, ValueId> inputs_;
};

}  // namespace

ImportedModel convert(const Symbol& symbol, const Weights& weights, const std::vector<Entry>& heads,
                      const std::map<std::string, DType>& fed) {
  return Conversion(symbol, weights, fed).run(heads);
}

std::vector<bool> needed_nodes(const Symbol& symbol, const std::vector<Entry>& heads,
                               bool in_training) {
  std::vector<bool> needed(symbol.nodes.size());
  for (const Entry head : heads) needed[head.node] = true;
  for (size_t index = needed.size(); index-- > 0;) {
    if (!needed[index]) continue;
    const Converter* converter = find_converter(symbol.nodes[index].op);
    for (const Entry input : symbol.nodes[index].inputs) {
      needed[input.node] = true;
      if (!in_training && converter != nullptr && converter->has_label) break;
    }
  }
  return needed;
}

}  // namespace smalti::import::mxnet
