// A GPU, as the engine sees it: something that runs whole schedules.
#pragma once

#include <memory>
#include <span>

#include "base/gpu.h"
#include "ops/framework/backend.h"
#include "ops/framework/schedule.h"
#include "smalti/model.h"

namespace smalti::engine {

/// A schedule with its memory and weights in place, and its kernels warm.
class DevicePlan {
 public:
  virtual ~DevicePlan() = default;

  /// The bytes that it holds beyond the weights that it shares.
  virtual size_t footprint() const = 0;

  /// Fills the outputs, and has finished on return. An input may lie on the GPU. `step_seconds` is
  /// empty, or receives the time of the upload, of each step and of the download. Any number of
  /// threads may call this at once.
  virtual Timing run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                     std::span<double> step_seconds) const = 0;
};

/// One model's share of a GPU.
class Device : public ops::Backend {
 public:
  bool is_cpu() const final { return false; }

  /// The one place that says what the device can run.
  virtual bool supports(const ops::Step& step) const = 0;
  /// The most that the model's plans should hold together, in bytes.
  virtual size_t plan_budget() const = 0;

  /// The schedule must outlive the result, and have only steps that are supported.
  virtual std::unique_ptr<DevicePlan> load(const ops::Schedule& schedule) = 0;
};

}  // namespace smalti::engine

extern "C" smalti::engine::Device* smalti_cuda_new_device(const smalti::Gpu& gpu);
