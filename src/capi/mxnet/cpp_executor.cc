#include "capi/mxnet/cpp_state.h"
#include "mxnet-cpp/executor.h"
#include "mxnet-cpp/optimizer.h"

namespace mxnet::cpp {
namespace {

namespace capi = smalti::capi;
using smalti::Tensor;

[[noreturn]] void refuse_training(std::string_view call) {
  throw dmlc::Error(fmt::format("{} is for training, and Smalti only runs trained models", call));
}

Symbol::Arrays by_name(const std::vector<std::string>& names, const std::vector<NDArray>& arrays) {
  smalti::require(arrays.size() == names.size(), "expected {} arrays, but got {}", names.size(),
                  arrays.size());
  Symbol::Arrays named;
  for (size_t i = 0; i < names.size(); ++i) named[names[i]] = arrays[i];
  return named;
}

}  // namespace

/// Weights are constants of the network, so that they are packed and fused. The other arrays are
/// read in place on each run.
struct Executor::State {
  State(const Symbol& symbol, Context context, const std::vector<NDArray>& argument_list,
        const std::vector<NDArray>& auxiliary_list)
      : arguments(by_name(symbol.ListArguments(), argument_list)),
        auxiliaries(by_name(symbol.ListAuxiliaryStates(), auxiliary_list)) {
    capi::Blueprint blueprint = {
        .symbol = Symbol::State::of(symbol).graph,
        .heads = Symbol::State::of(symbol).heads,
        .weights = {.likely_cause = "it is not among the arrays that are bound, whose names must "
                                    "have lost their \"arg:\" or \"aux:\""},
        .device = capi::device_named(context.GetDeviceType(), context.GetDeviceId())};
    for (const auto& node : blueprint.symbol->nodes) {
      const Symbol::Arrays& arrays = node.is_auxiliary ? auxiliaries : arguments;
      if (!node.is_variable() || !arrays.contains(node.name)) continue;
      const NDArray::State* array = NDArray::State::find(arrays.at(node.name));
      if (array == nullptr) continue;
      if (node.looks_like_weight()) {
        weights.emplace_back(node.name, array);
      } else {
        fed[node.name] = array->tensor;
        blueprint.fed[node.name] = array->tensor.dtype();
      }
    }
    build(std::move(blueprint));
  }

  uint64_t count_writes() const {
    uint64_t count = 0;
    for (const auto& [name, array] : weights) count += *array->writes;
    return count;
  }

  void build(capi::Blueprint blueprint) {
    for (const auto& [name, array] : weights) {
      blueprint.weights.by_name[name] = smalti::graph::make_constant(array->tensor);
    }
    network = std::make_unique<capi::Network>(std::move(blueprint));
    inputs = network->inputs_from(fed);
    writes_seen = count_writes();
  }

  const Symbol::Arrays arguments;
  const Symbol::Arrays auxiliaries;
  std::vector<std::pair<std::string, const NDArray::State*>> weights;
  uint64_t writes_seen = 0;
  capi::NamedTensors fed;
  std::unique_ptr<capi::Network> network;
  std::vector<Tensor> inputs;
  /// The public list is the user's to change.
  std::vector<NDArray> outputs;
};

Executor::Executor(const Symbol& symbol, Context context, const std::vector<NDArray>& arguments,
                   const std::vector<NDArray>& gradients,
                   const std::vector<OpReqType>& /*requests*/,
                   const std::vector<NDArray>& auxiliaries)
    : arg_arrays(arguments), grad_arrays(gradients), aux_arrays(auxiliaries) {
  capi::as_mxnet([&] {
    state_ = std::make_unique<State>(symbol, context, arguments, auxiliaries);
    const capi::Network& network = *state_->network;
    for (const smalti::Shape& shape : network.output_shapes(state_->inputs)) {
      const smalti::DType dtype = network.model().outputs()[outputs.size()].dtype;
      outputs.push_back(NDArray::State::wrap({capi::zeros(dtype, shape), context}));
    }
    state_->outputs = outputs;
    network.prepare(state_->inputs);
  });
}

Executor::~Executor() = default;

void Executor::Forward(bool is_train) {
  if (is_train) refuse_training("Forward(true)");
  capi::as_mxnet([&] {
    if (state_->count_writes() != state_->writes_seen) state_->build(state_->network->blueprint());
    const std::vector<Tensor> results = state_->network->model().run(state_->inputs);
    // Users keep handles and pointers to the outputs from one run to the next.
    for (size_t i = 0; i < results.size(); ++i) {
      capi::copy_in(NDArray::State::of(state_->outputs[i]).to_write(), results[i].data(),
                    results[i].size(), "the output");
    }
  });
}

void Executor::Backward(const std::vector<NDArray>& /*head_gradients*/) {
  refuse_training("Backward");
}

std::map<std::string, NDArray> Executor::arg_dict() const { return state_->arguments; }

std::map<std::string, NDArray> Executor::aux_dict() const { return state_->auxiliaries; }

Optimizer* OptimizerRegistry::Find(const std::string& name) {
  refuse_training(fmt::format("the optimizer \"{}\"", name));
}

}  // namespace mxnet::cpp
