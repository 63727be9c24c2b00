// One segment of a graph, ready to run on inputs of certain shapes.
#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "base/function_ref.h"
#include "base/os/memory.h"
#include "engine/arena_layout.h"
#include "engine/device.h"
#include "engine/thread_tuner.h"
#include "passes/passes.h"
#include "passes/specialize.h"

namespace smalti::engine {

class Recorder;

struct PlanPolicy {
  int max_threads = 1;
  /// By operator or node name; 0 means all.
  std::map<std::string, int> overrides;
  /// Null for the CPU.
  std::shared_ptr<Device> device;
  passes::Precision precision;

  const ops::Backend& backend() const { return device ? *device : ops::cpu_backend(); }
};

/// Throws UnsupportedError with a list of what the policy's device lacks for inputs of these
/// shapes. Shapes that do not suit the graph show nothing.
void check_for_device(const passes::GraphPtr& graph, std::span<const Shape> shapes,
                      const PlanPolicy& policy);

/// The memory of one run at a time. It grows to fit each plan, and is then used again.
struct Workspace {
  Memory arena;
  /// The most of the arena that the run under way has needed.
  size_t needed_bytes = 0;
  /// When a run last needed most of it.
  double last_filled = 0;
  std::vector<std::byte*> buffers;
  /// Of the last run on a device.
  Timing timing;
};

class Plan : public std::enable_shared_from_this<Plan> {
 public:
  /// Constants that `specialize` makes count as the plan's own.
  Plan(FunctionRef<passes::Segment()> specialize, const PlanPolicy& policy);

  /// As Profile::overruled.
  const std::map<std::string, int64_t>& overruled() const { return overruled_; }
  /// As a profile lists them.
  const std::vector<ops::Step>& steps() const {
    return on_device_ ? device_steps_ : schedule_.steps;
  }
  const std::optional<passes::Segment::Remainder>& remainder() const { return remainder_; }
  /// Roughly what the plan holds beyond the weights that it shares.
  size_t footprint() const { return footprint_; }

  /// Whether the last run was part of a trial of thread counts.
  bool is_tuning() const { return is_tuning_.load(); }

  /// Allocates the outputs and, once the workspace has grown to fit, nothing else.
  std::vector<Tensor> run(std::span<const Tensor> inputs, int max_threads, Workspace& workspace,
                          Recorder* recorder) const;

 private:
  Plan(uint64_t first_own_constant, passes::Segment segment, const PlanPolicy& policy);

  void load_onto(Device& device, const graph::Graph& graph);
  std::vector<Tensor> run_on_device(std::span<const Tensor> inputs, Timing& timing,
                                    Recorder* recorder) const;

  std::vector<Tensor> bind(std::span<const Tensor> inputs, int max_threads,
                           Workspace& workspace) const;
  void run_steps(const ThreadCounts& threads, int max_threads, Workspace& workspace,
                 std::span<double> step_seconds, Recorder* recorder) const;

  std::optional<passes::Segment::Remainder> remainder_;
  ops::Schedule schedule_;
  /// No step touches a sequence, so an output that is one is an input or a constant.
  struct Handover {
    size_t output;
    size_t input;
    graph::ConstantPtr constant;
  };
  std::vector<Handover> sequences_;
  ArenaLayout layout_;
  size_t footprint_ = 0;
  int max_threads_;
  /// For runs that cannot have the tuner.
  ThreadCounts estimated_;
  std::map<std::string, int64_t> overruled_;
  mutable std::optional<ThreadTuner> tuner_;
  mutable std::atomic<bool> tuner_taken_{false};
  mutable std::atomic<bool> is_tuning_{false};

  std::unique_ptr<DevicePlan> on_device_;
  /// The schedule's, between an upload and a download.
  std::vector<ops::Step> device_steps_;
};

}  // namespace smalti::engine
