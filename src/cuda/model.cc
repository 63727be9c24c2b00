// A model's plans on the GPU, each captured as one graph for each lane.
#include <algorithm>
#include <cstring>
#include <optional>

#include "base/clock.h"
#include "base/fail.h"
#include "cuda/lanes.h"
#include "cuda/steps.h"
#include "cuda/weights.h"
#include "engine/arena_layout.h"
#include "engine/device.h"

namespace smalti::cuda {
namespace {

using ops::Buffer;

/// What all the plans of a model share.
struct Shared {
  explicit Shared(const Gpu& its_gpu) : gpu(its_gpu), lanes(its_gpu.allows_tf32) {}

  Gpu gpu;
  Lanes lanes;
  Weights weights;
};

/// Kernels count elements in 32 bits.
void check_sizes(const ops::Schedule& schedule) {
  for (const ops::Step& step : schedule.steps) {
    for (const ops::View& operand : step.operands) {
      if (!operand.present()) continue;
      const size_t stored = schedule.buffers[operand.buffer].bytes / size_of(operand.dtype);
      if (std::max<size_t>(stored, operand.size()) <= INT32_MAX) continue;
      fail<LimitError>("{} has an array of {}, but a GPU takes fewer than 2^31 elements at once",
                       describe(step.origins[0]), describe(operand.dtype, operand.shape));
    }
  }
}

/// One lane's part of a plan's arena: the inputs, the outputs, the temporaries and the scratch.
/// Its pinned memory mirrors the first two.
struct Layout {
  explicit Layout(const ops::Schedule& schedule) : offsets(schedule.buffers.size()) {
    const engine::ArenaLayout temporaries(schedule);
    Carver carver;
    for (size_t index = 0; index < schedule.buffers.size(); ++index) {
      if (schedule.buffers[index].kind != Buffer::Kind::kInput) continue;
      inputs.push_back(carver.take(schedule.buffers[index].bytes));
    }
    first_output = carver.size();
    for (const ops::View& view : schedule.outputs) {
      outputs.push_back(carver.take(schedule.buffers[view.buffer].bytes));
    }
    pinned_bytes = carver.size();

    const size_t first_temporary = carver.take(temporaries.bytes);
    for (size_t index = 0; index < schedule.buffers.size(); ++index) {
      const Buffer& buffer = schedule.buffers[index];
      offsets[index] = buffer.kind == Buffer::Kind::kInput
                           ? inputs[buffer.input]
                           : first_temporary + temporaries.offsets[index];
    }
    for (size_t i = 0; i < outputs.size(); ++i) offsets[schedule.outputs[i].buffer] = outputs[i];

    size_t scratch_bytes = 0;
    for (const ops::Step& step : schedule.steps) {
      scratch_bytes = std::max(scratch_bytes, scratch_bytes_for(step));
    }
    scratch = carver.take(scratch_bytes);
    bytes = carver.size();
  }

  /// By buffer, except for constants.
  std::vector<size_t> offsets;
  std::vector<size_t> inputs;
  std::vector<size_t> outputs;
  size_t first_output = 0;
  size_t pinned_bytes = 0;
  size_t scratch = 0;
  size_t bytes = 0;
};

class Plan final : public engine::DevicePlan {
 public:
  Plan(std::shared_ptr<Shared> shared, const ops::Schedule& schedule)
      : shared_(std::move(shared)),
        schedule_(schedule),
        layout_(schedule),
        constants_(shared_->weights.place(schedule)),
        arena_(Lanes::kCount * layout_.bytes),
        pinned_(Lanes::kCount * layout_.pinned_bytes) {
    std::memset(pinned_.at(), 0, pinned_.size());
    for (int index = 0; index < Lanes::kCount; ++index) {
      const Lanes::Lease lease(shared_->lanes, index);
      capture_and_warm(lease.lane());
    }
  }

  size_t footprint() const override { return arena_.size() + pinned_.size(); }

  Timing run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
             std::span<double> step_seconds) const override {
    const Current current(shared_->gpu);
    const double called = now();
    const Lanes::Lease lease(shared_->lanes);
    const Lane& lane = lease.lane();
    const DrainOnError drain(lane.stream);
    const Graph& graph = step_seconds.empty() ? *replays_[lane.index].plain : timed_graph(lane);

    const double began = now();
    const double staging = upload(lane, inputs);
    graph.launch(lane.stream);
    lane.computed.record(lane.stream);
    lane.stream.copy(pinned_at(lane, layout_.first_output), device_at(lane, layout_.first_output),
                     layout_.pinned_bytes - layout_.first_output);
    lane.downloaded.record(lane.stream);
    lane.stream.wait();

    const double arrived = now();
    for (size_t i = 0; i < outputs.size(); ++i) {
      std::copy_n(pinned_at(lane, layout_.outputs[i]), outputs[i].size_bytes(),
                  static_cast<std::byte*>(outputs[i].data()));
    }
    const double up = staging + lane.uploaded.seconds_since(lane.started);
    const double down = now() - arrived + lane.downloaded.seconds_since(lane.computed);
    if (!step_seconds.empty()) {
      const std::vector<Event>& marks = replays_[lane.index].marks;
      step_seconds.front() = up;
      for (size_t i = 1; i < marks.size(); ++i) {
        step_seconds[i] = marks[i].seconds_since(marks[i - 1]);
      }
      step_seconds.back() = down;
    }
    return {began - called, lane.computed.seconds_since(lane.uploaded), up + down};
  }

 private:
  /// Whoever holds the lane may use it.
  struct Replay {
    std::optional<Graph> plain;
    /// For profiles: the same, with a mark before each step and after the last.
    std::vector<Event> marks;
    std::optional<Graph> timed;
  };

  std::byte* device_at(const Lane& lane, size_t offset) const {
    return arena_.at(lane.index * layout_.bytes + offset);
  }
  std::byte* pinned_at(const Lane& lane, size_t offset) const {
    return pinned_.at(lane.index * layout_.pinned_bytes + offset);
  }

  void enqueue_steps(const Lane& lane, std::span<const Event> marks = {}) const {
    std::vector<std::byte*> buffers(constants_.size());
    for (size_t i = 0; i < buffers.size(); ++i) {
      buffers[i] = constants_[i] ? constants_[i].get() : device_at(lane, layout_.offsets[i]);
    }
    ops::Call call = {.buffers = buffers.data(), .scratch = device_at(lane, layout_.scratch)};
    for (size_t index = 0; index < schedule_.steps.size(); ++index) {
      const ops::Step& step = schedule_.steps[index];
      if (!marks.empty()) marks[index].record_in_graph(lane.stream);
      call.operands = step.operands.data();
      try {
        enqueue(step, call, lane.stream, lane.blas);
      } catch (const Error&) {
        rethrow_at(describe(step.origins[0]));
      }
    }
    if (!marks.empty()) marks.back().record_in_graph(lane.stream);
  }

  void capture_and_warm(const Lane& lane) {
    const DrainOnError drain(lane.stream);
    lane.stream.fill(device_at(lane, 0), 0, layout_.bytes);
    // cuBLAS and the runtime load kernels on first use, which is best kept out of a capture.
    enqueue_steps(lane);
    lane.stream.wait();
    replays_[lane.index].plain.emplace(lane.stream, [&] { enqueue_steps(lane); });
    replays_[lane.index].plain->launch(lane.stream);
    lane.stream.wait();
  }

  const Graph& timed_graph(const Lane& lane) const {
    Replay& replay = replays_[lane.index];
    if (replay.timed) return *replay.timed;
    replay.marks.resize(schedule_.steps.size() + 1);
    return replay.timed.emplace(lane.stream, [&] { enqueue_steps(lane, replay.marks); });
  }

  /// Returns the time that the CPU spent in copying.
  double upload(const Lane& lane, std::span<const Tensor> inputs) const {
    const auto is_resident = [&](size_t i) {
      return inputs[i].size() > 0 && is_on_a_gpu(inputs[i].data());
    };
    const double start = now();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (is_resident(i)) continue;
      std::copy_n(static_cast<const std::byte*>(inputs[i].data()), inputs[i].size_bytes(),
                  pinned_at(lane, layout_.inputs[i]));
    }
    const double staging = now() - start;
    lane.started.record(lane.stream);
    for (size_t i = 0; i < inputs.size(); ++i) {
      lane.stream.copy(device_at(lane, layout_.inputs[i]),
                       is_resident(i) ? inputs[i].data() : pinned_at(lane, layout_.inputs[i]),
                       inputs[i].size_bytes());
    }
    lane.uploaded.record(lane.stream);
    return staging;
  }

  std::shared_ptr<Shared> shared_;
  const ops::Schedule& schedule_;
  Layout layout_;
  std::vector<std::shared_ptr<std::byte>> constants_;
  DeviceMemory arena_;
  PinnedMemory pinned_;
  mutable std::array<Replay, Lanes::kCount> replays_;
};

class Device final : public engine::Device {
 public:
  explicit Device(const Gpu& gpu) : shared_(std::make_shared<Shared>(gpu)) {}

  std::unique_ptr<engine::DevicePlan> load(const ops::Schedule& schedule) override {
    check_sizes(schedule);
    const Current current(shared_->gpu);
    return std::make_unique<Plan>(shared_, schedule);
  }

 private:
  std::shared_ptr<Shared> shared_;
};

}  // namespace
}  // namespace smalti::cuda

smalti::engine::Device* smalti_cuda_new_device(const smalti::Gpu& gpu) {
  const smalti::cuda::Current current(gpu);
  return new smalti::cuda::Device(gpu);
}
