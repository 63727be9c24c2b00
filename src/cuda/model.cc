// A model's plans on the GPU, each captured as one graph for each queue.
#include <algorithm>
#include <cstring>
#include <optional>

#include "base/clock.h"
#include "base/fail.h"
#include "cuda/lowering.h"
#include "cuda/queues.h"
#include "cuda/steps.h"
#include "cuda/weights.h"
#include "engine/arena_layout.h"
#include "engine/device.h"

namespace smalti::cuda {
namespace {

using ops::Buffer;

/// What all the plans of a model share.
struct Shared {
  explicit Shared(const Gpu& its_gpu) : gpu(its_gpu), queues(its_gpu.allows_tf32) {}

  Gpu gpu;
  Queues queues;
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

/// One queue's part of a plan's arena: the inputs, the outputs, a BadIndex, the temporaries and the
/// scratch. Its pinned memory mirrors the first three.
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
    bad_index = carver.take(sizeof(BadIndex));
    pinned_bytes = bad_index + sizeof(BadIndex);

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
  size_t bad_index = 0;
  size_t pinned_bytes = 0;
  size_t scratch = 0;
  size_t bytes = 0;
};

class CudaPlan final : public engine::DevicePlan {
 public:
  CudaPlan(std::shared_ptr<Shared> shared, const ops::Schedule& schedule)
      : shared_(std::move(shared)),
        schedule_(schedule),
        layout_(schedule),
        constants_(shared_->weights.place(schedule)),
        arena_(Queues::kCount * layout_.bytes),
        pinned_(Queues::kCount * layout_.pinned_bytes) {
    std::memset(pinned_.at(), 0, pinned_.size());
    for (int index = 0; index < Queues::kCount; ++index) {
      const Queues::Lease lease(shared_->queues, index);
      capture_and_warm(lease.queue());
    }
  }

  size_t footprint() const override { return arena_.size() + pinned_.size(); }

  Timing run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
             std::span<double> step_seconds) const override {
    const Current current(shared_->gpu);
    const double called = now();
    const Queues::Lease lease(shared_->queues);
    const Queue& queue = lease.queue();
    const DrainOnError drain(queue.stream);
    const Graph& graph = step_seconds.empty() ? *replays_[queue.index].plain : timed_graph(queue);

    const double began = now();
    const double staging = upload(queue, inputs);
    graph.launch();
    queue.computed.record(queue.stream);
    queue.stream.copy(pinned_at(queue, layout_.first_output),
                      device_at(queue, layout_.first_output),
                      layout_.pinned_bytes - layout_.first_output);
    queue.downloaded.record(queue.stream);
    queue.stream.wait();

    const double arrived = now();
    BadIndex bad;
    std::memcpy(&bad, pinned_at(queue, layout_.bad_index), sizeof bad);
    if (bad.is_found != 0) ops::checked_index(bad.index, bad.length);
    for (size_t i = 0; i < outputs.size(); ++i) {
      std::copy_n(pinned_at(queue, layout_.outputs[i]), outputs[i].size_bytes(),
                  static_cast<std::byte*>(outputs[i].data()));
    }
    const double up = staging + queue.uploaded.seconds_since(queue.started);
    const double down = now() - arrived + queue.downloaded.seconds_since(queue.computed);
    if (!step_seconds.empty()) {
      const std::vector<Event>& marks = replays_[queue.index].marks;
      step_seconds.front() = up;
      for (size_t i = 1; i < marks.size(); ++i) {
        step_seconds[i] = marks[i].seconds_since(marks[i - 1]);
      }
      step_seconds.back() = down;
    }
    return {began - called, queue.computed.seconds_since(queue.uploaded), up + down};
  }

 private:
  /// Whoever holds the queue may use it.
  struct Replay {
    std::optional<Graph> plain;
    /// For profiles: the same, with a mark before each step and after the last.
    std::vector<Event> marks;
    std::optional<Graph> timed;
  };

  std::byte* device_at(const Queue& queue, size_t offset) const {
    return arena_.at(queue.index * layout_.bytes + offset);
  }
  std::byte* pinned_at(const Queue& queue, size_t offset) const {
    return pinned_.at(queue.index * layout_.pinned_bytes + offset);
  }

  void enqueue_steps(const Queue& queue, std::span<const Event> marks = {},
                     bool is_captured = false) const {
    std::vector<std::byte*> buffers(constants_.size());
    for (size_t i = 0; i < buffers.size(); ++i) {
      buffers[i] = constants_[i] ? constants_[i].get() : device_at(queue, layout_.offsets[i]);
    }
    ops::Call call = {.buffers = buffers.data(), .scratch = device_at(queue, layout_.scratch)};
    auto* bad_index = reinterpret_cast<BadIndex*>(device_at(queue, layout_.bad_index));
    queue.stream.fill(bad_index, 0, sizeof(BadIndex));
    for (size_t index = 0; index < schedule_.steps.size(); ++index) {
      const ops::Step& step = schedule_.steps[index];
      if (!marks.empty()) marks[index].record(queue.stream, is_captured);
      call.operands = step.operands.data();
      try {
        enqueue(step, call, queue.stream, queue.blas, bad_index);
      } catch (const Error&) {
        rethrow_at(describe(step.origins[0]));
      }
    }
    if (!marks.empty()) marks.back().record(queue.stream, is_captured);
  }

  void capture_and_warm(const Queue& queue) {
    const DrainOnError drain(queue.stream);
    queue.stream.fill(device_at(queue, 0), 0, layout_.bytes);
    // cuBLAS and the runtime load kernels on first use, which is best kept out of a capture.
    enqueue_steps(queue);
    queue.stream.wait();
    replays_[queue.index].plain.emplace(queue.stream,
                                        [this, &queue](bool) { enqueue_steps(queue); });
    replays_[queue.index].plain->launch();
    queue.stream.wait();
  }

  const Graph& timed_graph(const Queue& queue) const {
    Replay& replay = replays_[queue.index];
    if (replay.timed) return *replay.timed;
    replay.marks.resize(schedule_.steps.size() + 1);
    return replay.timed.emplace(queue.stream, [this, &queue, &replay](bool is_captured) {
      enqueue_steps(queue, replay.marks, is_captured);
    });
  }

  /// Returns the time that the CPU spent in copying.
  double upload(const Queue& queue, std::span<const Tensor> inputs) const {
    const auto is_resident = [&](size_t i) {
      return inputs[i].size() > 0 && is_on_a_gpu(inputs[i].data());
    };
    const double start = now();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (is_resident(i)) continue;
      std::copy_n(static_cast<const std::byte*>(inputs[i].data()), inputs[i].size_bytes(),
                  pinned_at(queue, layout_.inputs[i]));
    }
    const double staging = now() - start;
    queue.started.record(queue.stream);
    for (size_t i = 0; i < inputs.size(); ++i) {
      queue.stream.copy(device_at(queue, layout_.inputs[i]),
                        is_resident(i) ? inputs[i].data() : pinned_at(queue, layout_.inputs[i]),
                        inputs[i].size_bytes());
    }
    queue.uploaded.record(queue.stream);
    return staging;
  }

  std::shared_ptr<Shared> shared_;
  const ops::Schedule& schedule_;
  Layout layout_;
  std::vector<std::shared_ptr<std::byte>> constants_;
  DeviceMemory arena_;
  PinnedMemory pinned_;
  mutable std::array<Replay, Queues::kCount> replays_;
};

class Device final : public engine::Device {
 public:
  explicit Device(const Gpu& gpu) : shared_(std::make_shared<Shared>(gpu)) {}

  bool supports(const ops::Step& step) const override { return cuda::supports(step); }
  void convolve(ops::Lowering& op, const ops::ConvShape& shape) const override {
    lower_convolution(op, shape);
  }
  void multiply(ops::Lowering& op, ops::MatrixProduct product) const override {
    lower_product(op, std::move(product));
  }

  size_t plan_budget() const override {
    constexpr int kShares = 8;  // other models, and other programs, want the rest
    return list_gpus()[shared_->gpu.ordinal].memory_bytes / kShares;
  }

  std::unique_ptr<engine::DevicePlan> load(const ops::Schedule& schedule) override {
    check_sizes(schedule);
    const Current current(shared_->gpu);
    return std::make_unique<CudaPlan>(shared_, schedule);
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
