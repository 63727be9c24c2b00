#include "capi/mxnet/predictor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/fail.h"
#include "base/shape.h"

namespace smalti::capi {
namespace {

/// Throws unless the name is that of data, a label or a weight.
const mxnet::SymbolNode& argument_named(const Blueprint& blueprint, const std::string& name) {
  std::vector<std::string> inputs;
  for (const mxnet::SymbolNode& node : blueprint.symbol->nodes) {
    if (!node.is_variable()) continue;
    if (node.name == name) {
      require(!node.is_auxiliary, "\"{}\" is an auxiliary state, which cannot be an input", name);
      return node;
    }
    if (!node.looks_like_weight() && !blueprint.weights.by_name.contains(node.name)) {
      inputs.push_back('"' + node.name + '"');
    }
  }
  fail("the model has no input \"{}\"; it has {}", name, fmt::join(inputs, ", "));
}

/// Null for data, even if a checkpoint holds a stray batch of it.
const graph::Constant* stored_weight(const Blueprint& blueprint, const std::string& name) {
  const bool is_data = argument_named(blueprint, name).looks_like_data();
  const auto found = blueprint.weights.by_name.find(name);
  return is_data || found == blueprint.weights.by_name.end() ? nullptr : found->second.get();
}

void check_weight_shape(const std::string& name, const graph::Constant& weight,
                        const Shape& shape) {
  require(weight.shape() == shape, "the weight \"{}\" is stored as {}, but is given the shape {}",
          name, to_string(weight.shape()), to_string(shape));
}

}  // namespace

Predictor::Predictor(Blueprint blueprint, const NamedShapes& shapes) {
  const std::map<std::string, DType> types = std::exchange(blueprint.fed, {});
  for (const auto& [name, type] : types) argument_named(blueprint, name);
  for (const auto& [name, shape] : shapes) {
    if (const graph::Constant* weight = stored_weight(blueprint, name)) {
      check_weight_shape(name, *weight, shape);
      fed_[name] = weight->tensor().clone();
    } else {
      fed_[name] = zeros(types.contains(name) ? types.at(name) : DType::kFloat32, shape);
    }
    blueprint.fed[name] = fed_[name].dtype();
  }
  network_ = std::make_shared<const Network>(std::move(blueprint));
  bind();
  network_->prepare(inputs_);
}

void Predictor::bind() {
  inputs_ = network_->inputs_from(fed_);
  // What the model does not read, such as a label, is forgotten, so its size never matters.
  fed_.clear();
  for (size_t i = 0; i < inputs_.size(); ++i) fed_[network_->model().inputs()[i].name] = inputs_[i];
  for (const Shape& shape : network_->output_shapes(inputs_)) {
    output_shapes_.push_back(narrowed(shape));
  }
}

Predictor Predictor::reshaped(const NamedShapes& shapes) const {
  for (const auto& [name, shape] : shapes) {
    const graph::Constant* weight = stored_weight(network_->blueprint(), name);
    if (weight != nullptr) check_weight_shape(name, *weight, shape);
  }
  Predictor other;
  other.network_ = network_;
  other.new_weights_ = new_weights_;
  for (const auto& [name, tensor] : fed_) {
    const bool stays = !shapes.contains(name) || shapes.at(name) == tensor.shape();
    other.fed_[name] = stays ? tensor.clone() : zeros(tensor.dtype(), shapes.at(name));
  }
  other.bind();
  return other;
}

void Predictor::set_input(const std::string& name, const void* data, size_t size) {
  if (const auto found = fed_.find(name); found != fed_.end()) {
    copy_in(found->second, data, size, name);
  } else if (const graph::Constant* weight = stored_weight(network_->blueprint(), name)) {
    Tensor value(weight->dtype(), weight->shape());
    copy_in(value, data, size, name);
    new_weights_[name] = value;
  }
}

void Predictor::set_monitor(Monitor monitor, bool with_variables) {
  monitor_ = std::move(monitor);
  monitors_variables_ = with_variables;
  monitored_ = nullptr;
}

void Predictor::forward() {
  outputs_.clear();
  if (!new_weights_.empty()) {
    Blueprint blueprint = network_->blueprint();
    for (const auto& [name, value] : new_weights_) {
      blueprint.weights.by_name[name] = graph::make_constant(value);
    }
    network_ = std::make_shared<const Network>(std::move(blueprint));
    new_weights_.clear();
    monitored_ = nullptr;
  }
  outputs_ = network_->model().run(inputs_);
  if (monitor_) report();
}

// A run of its own, since keeping every value stops fusion, and that would change the last bits.
void Predictor::report() {
  if (!monitored_) {
    Blueprint blueprint = network_->blueprint();
    blueprint.heads = internals(*blueprint.symbol, blueprint.heads, /*with_labels=*/false);
    std::erase_if(blueprint.heads, [&](mxnet::Entry entry) {
      const mxnet::SymbolNode& node = blueprint.symbol->nodes[entry.node];
      const bool has_value =
          fed_.contains(node.name) || blueprint.weights.by_name.contains(node.name);
      return node.is_variable() && !(monitors_variables_ && has_value);
    });
    monitored_ = std::make_shared<const Network>(std::move(blueprint));
  }
  // The callback may replace itself.
  const auto [network, monitor] = std::pair(monitored_, monitor_);
  const std::vector<Tensor> values = network->model().run(network->inputs_from(fed_));
  for (size_t i = 0; i < values.size(); ++i) {
    monitor(network->blueprint().symbol->name_of(network->blueprint().heads[i]), values[i]);
  }
}

size_t Predictor::checked(size_t output) const {
  require(output < output_shapes_.size(), "there is no output {}; the model has {}", output,
          output_shapes_.size());
  return output;
}

DType Predictor::output_type(size_t index) const {
  return network_->model().outputs()[checked(index)].dtype;
}

void Predictor::get_output(size_t index, void* data, size_t size) const {
  const std::string& name = network_->model().outputs()[checked(index)].name;
  require(!outputs_.empty(), "there are no outputs until MXPredForward has succeeded");
  copy_out(outputs_[index], data, size, name);
}

}  // namespace smalti::capi
