#include "engine/plan.h"

#include <algorithm>
#include <set>

#include "base/clock.h"
#include "base/interruption.h"
#include "base/shape.h"
#include "engine/recorder.h"
#include "ops/framework/lowering.h"
#include "passes/passes.h"
#include "threads/float_mode.h"
#include "threads/pool.h"

namespace smalti::engine {
namespace {

ops::Schedule fused_and_lowered(graph::Graph& graph, const PlanPolicy& policy) {
  passes::fuse(graph, policy.backend(), policy.precision);
  return ops::lower(graph, policy.backend(), policy.max_threads);
}

void expect_support(const Device& device, const graph::Graph& graph, const ops::Schedule& schedule,
                    const std::optional<passes::Segment::Remainder>& remainder) {
  std::set<std::string> lacks;
  for (const ops::Step& step : schedule.steps) {
    if (device.supports(step)) continue;
    const std::vector<graph::Value>& inputs = step.signature->inputs;
    const bool is_float = inputs.empty() || inputs[0].dtype == DType::kFloat32;
    lacks.insert(fmt::format("the operator {}{}{}", step.origins[0].op, is_float ? "" : " on ",
                             is_float ? "" : name_of(inputs[0].dtype)));
  }
  for (size_t i = 0; remainder && i < remainder->unplanned.nodes.size(); ++i) {
    lacks.insert(fmt::format("the operator {}, whose shape or course depends on data",
                             remainder->unplanned.nodes[i].origins[0].op));
  }
  const auto is_sequence = [&](graph::ValueId id) { return graph.values[id].is_sequence; };
  if (std::ranges::any_of(graph.outputs, is_sequence)) lacks.insert("sequences");
  if (lacks.empty()) return;
  fail<UnsupportedError>("the model needs what the device \"cuda\" lacks:\n  {}",
                         fmt::join(lacks, "\n  "));
}

ops::Step transfer(const graph::Graph& graph, const char* name,
                   const std::vector<graph::ValueId>& values) {
  const graph::Node node = {.inputs = values, .outputs = values};
  return {.kernel = "transfer",
          .origins = {{"Transfer", name}},
          .signature = std::make_shared<const ops::Signature>(graph, node)};
}

/// The keys that apply to a step, with their threads. The first wins: a node's name beats an
/// operator, and otherwise the first of the fused nodes does.
std::vector<std::pair<std::string, int>> overrides_for(const ops::Step& step,
                                                       const PlanPolicy& policy) {
  std::vector<std::pair<std::string, int>> all;
  const auto add = [&](const std::string& key) {
    const auto found = policy.overrides.find(key);
    if (found == policy.overrides.end() ||
        std::ranges::count(all, key, &decltype(all)::value_type::first) > 0)
      return;
    all.emplace_back(
        key, found->second == 0 ? policy.max_threads : std::min(found->second, policy.max_threads));
  };
  for (const auto key : {&graph::Origin::name, &graph::Origin::op}) {
    for (const graph::Origin& origin : step.origins) add(origin.*key);
  }
  if (all.empty()) add("*");
  return all;
}

size_t footprint_of(const graph::Graph& graph, uint64_t first_own_constant) {
  constexpr size_t kBytesPerNode = 2048;
  size_t bytes =
      (graph.nodes.size() + 1) * kBytesPerNode + graph.values.size() * sizeof(graph::Value);
  for (const graph::Value& value : graph.values) {
    if (value.constant && value.constant->id() >= first_own_constant) {
      bytes += checked_bytes(value.dtype, value.shape);
    }
  }
  return bytes;
}

uint64_t next_constant_id() { return graph::Constant(Tensor()).id(); }

}  // namespace

void check_for_device(const passes::GraphPtr& graph, std::span<const Shape> shapes,
                      const PlanPolicy& policy) {
  const threads::FloatModeScope mode(threads::kKernelFloatMode);
  passes::Segment segment;
  ops::Schedule schedule;
  try {
    segment = passes::specialize(graph, shapes);
    schedule = fused_and_lowered(segment.planned, policy);
  } catch (const Error&) {
    return;
  }
  expect_support(*policy.device, segment.planned, schedule, segment.remainder);
}

// Braces, as they evaluate in order.
Plan::Plan(FunctionRef<passes::Segment()> specialize, const PlanPolicy& policy)
    : Plan{next_constant_id(), specialize(), policy} {}

Plan::Plan(uint64_t first_own_constant, passes::Segment segment, const PlanPolicy& policy)
    : remainder_(std::move(segment.remainder)),
      schedule_(fused_and_lowered(segment.planned, policy)),
      layout_(schedule_),
      footprint_(footprint_of(segment.planned, first_own_constant)),
      max_threads_(policy.max_threads) {
  if (remainder_) footprint_ += footprint_of(remainder_->rest->frame, first_own_constant);
  const graph::Graph& graph = segment.planned;
  if (policy.device) {
    load_onto(*policy.device, graph);
    return;
  }
  for (size_t output = 0; output < graph.outputs.size(); ++output) {
    const graph::ValueId id = graph.outputs[output];
    if (!graph.values[id].is_sequence) continue;
    const size_t input =
        std::find(graph.inputs.begin(), graph.inputs.end(), id) - graph.inputs.begin();
    sequences_.push_back({output, input, graph.values[id].constant});
  }
  std::vector<bool> fixed;
  for (const ops::Step& step : schedule_.steps) {
    const auto given = overrides_for(step, policy);
    fixed.push_back(!given.empty());
    estimated_.push_back(given.empty() ? estimate_threads(step.cost, max_threads_)
                                       : given[0].second);
    for (const auto& [key, count] : given) {
      if (count != given[0].second) ++overruled_[key];
    }
  }
  if (max_threads_ > 1) tuner_.emplace(estimated_, std::move(fixed), max_threads_);
}

void Plan::load_onto(Device& device, const graph::Graph& graph) {
  expect_support(device, graph, schedule_, remainder_);
  on_device_ = device.load(schedule_);
  footprint_ += on_device_->footprint();
  device_steps_.push_back(transfer(graph, "upload", graph.inputs));
  device_steps_.insert(device_steps_.end(), schedule_.steps.begin(), schedule_.steps.end());
  device_steps_.push_back(transfer(graph, "download", graph.outputs));
}

std::vector<Tensor> Plan::run_on_device(std::span<const Tensor> inputs, Timing& timing,
                                        Recorder* recorder) const {
  std::vector<Tensor> outputs;
  outputs.reserve(schedule_.outputs.size());
  for (const ops::View& view : schedule_.outputs) outputs.emplace_back(view.dtype, view.shape);
  std::vector<double> step_seconds(recorder != nullptr ? device_steps_.size() : 0);
  double start = now();
  timing = on_device_->run(inputs, outputs, step_seconds);
  if (recorder == nullptr) return outputs;

  // The GPU has a clock of its own, so its steps are laid end to end from the call on.
  start += timing.queued;
  for (int name = recorder->names_for(*this); const double seconds : step_seconds) {
    recorder->record(name++, 1, start, start + seconds);
    start += seconds;
  }
  return outputs;
}

std::vector<Tensor> Plan::bind(std::span<const Tensor> inputs, int max_threads,
                               Workspace& workspace) const {
  const size_t needed = layout_.bytes + layout_.scratch_bytes * max_threads;
  workspace.needed_bytes = std::max(workspace.needed_bytes, needed);
  if (workspace.arena.size() < std::max<size_t>(needed, 1)) {
    workspace.arena = {};
    workspace.arena = Memory::resident(std::max<size_t>(needed, 1));
  }
  workspace.buffers.resize(schedule_.buffers.size());
  for (size_t index = 0; index < schedule_.buffers.size(); ++index) {
    const ops::Buffer& buffer = schedule_.buffers[index];
    const void* data = buffer.kind == ops::Buffer::Kind::kInput ? inputs[buffer.input].data()
                       : buffer.kind == ops::Buffer::Kind::kConstant
                           ? buffer.data.get()
                           : workspace.arena.data() + layout_.offsets[index];
    workspace.buffers[index] = static_cast<std::byte*>(const_cast<void*>(data));
  }

  std::vector<Tensor> outputs;
  outputs.reserve(schedule_.outputs.size());
  for (const ops::View& view : schedule_.outputs) {
    Tensor& output = outputs.emplace_back(view.dtype, view.shape);
    workspace.buffers[view.buffer] = static_cast<std::byte*>(output.data());
  }
  for (const auto& [output, input, constant] : sequences_) {
    outputs[output] = constant ? constant->tensor() : inputs[input];
  }
  return outputs;
}

void Plan::run_steps(const ThreadCounts& threads, int max_threads, Workspace& workspace,
                     std::span<double> step_seconds, Recorder* recorder) const {
  ops::Call call = {.buffers = workspace.buffers.data(),
                    .scratch = workspace.arena.data() + layout_.bytes,
                    .scratch_stride = layout_.scratch_bytes};
  const int first_name = recorder != nullptr ? recorder->names_for(*this) : 0;
  if (recorder != nullptr) call.trace = &recorder->trace();
  const bool timed = recorder != nullptr || !step_seconds.empty();
  double start = timed ? now() : 0;
  for (size_t index = 0; index < schedule_.steps.size(); ++index) {
    Interruption::check();
    const ops::Step& step = schedule_.steps[index];
    call.operands = step.operands.data();
    call.threads = std::min(threads[index], max_threads);
    call.trace_name = first_name + static_cast<int>(index);
    try {
      step.run(call);
    } catch (const Error&) {
      rethrow_at(describe(step.origins[0]));
    }
    if (!timed) continue;
    const double end = now();
    if (!step_seconds.empty()) step_seconds[index] = end - start;
    if (recorder != nullptr) recorder->record(call.trace_name, call.threads, start, end);
    start = end;
  }
}

std::vector<Tensor> Plan::run(std::span<const Tensor> inputs, int max_threads, Workspace& workspace,
                              Recorder* recorder) const {
  Interruption::check();  // a loop's body may have no steps
  if (on_device_) return run_on_device(inputs, workspace.timing, recorder);
  std::vector<Tensor> outputs = bind(inputs, max_threads, workspace);
  // Times mean little while other callers hold some of the CPUs.
  max_threads = std::min(max_threads, threads::fair_share());
  if (!tuner_ || max_threads < max_threads_ || tuner_taken_.exchange(true)) {
    run_steps(estimated_, max_threads, workspace, {}, recorder);
    return outputs;
  }

  const auto give_back = [](std::atomic<bool>* taken) { taken->store(false); };
  const std::unique_ptr<std::atomic<bool>, decltype(give_back)> lease(&tuner_taken_, give_back);
  if (recorder != nullptr) {
    run_steps(tuner_->best(), max_threads, workspace, {}, recorder);
  } else {
    const double start = now();
    run_steps(tuner_->next(), max_threads, workspace, tuner_->step_seconds(), nullptr);
    tuner_->record(now() - start);
    is_tuning_.store(!tuner_->is_settled(), std::memory_order_relaxed);
  }
  return outputs;
}

}  // namespace smalti::engine
