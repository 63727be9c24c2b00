// Loading and running a neural network.
//
//   const auto model = smalti::Model::load("resnet50.onnx");
//   smalti::Tensor image(smalti::DType::kFloat32, {1, 3, 224, 224});
//   const std::vector<smalti::Tensor> outputs = model.run({&image, 1});
//
// Any number of threads may use one model at once. Its answer does not depend on thread counts,
// nor on the batch size where rows are independent.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "smalti/calibration.h"
#include "smalti/model_info.h"
#include "smalti/profile.h"
#include "smalti/tensor.h"

namespace smalti {

struct LoadOptions {
  /// The most threads that one run may use; 0 means the whole pool.
  int threads = 0;
  /// Fixes the threads of the steps that cover an operator type or a node name; 0 means all.
  std::map<std::string, int> op_threads;
  /// "cpu" or "cuda". ":N" may follow the latter to choose a GPU, and then "+tf32" to allow that.
  std::string device = "cpu";
  /// An MXNet model's .params file. By default it is looked for beside the symbol.
  std::filesystem::path weights;
  /// Any of the model's values, in place of its outputs. What they do not need is dropped, so it
  /// need not be supported.
  std::vector<std::string> outputs;
  /// "float32", "bfloat16" or "int8". By default it is the first, unless there is a calibration.
  std::string precision;
  /// What Calibration::parse takes. Without it, a job checks a lower precision on its own dataset,
  /// and a single run is unchecked.
  std::string calibration;
};

struct RunOptions {
  /// Lowers the model's cap on threads for this run; 0 leaves it.
  int threads = 0;
  /// If set, receives the times of this very run's steps.
  Profile* profile = nullptr;
};

/// Where the time of a submitted run went, in seconds. A GPU measures its work with events.
struct Timing {
  double queued = 0;
  double compute = 0;
  double transfer = 0;
};

/// A run in progress, from Model::submit.
class Future {
 public:
  /// Waits, then returns the outputs or throws what the run threw.
  std::vector<Tensor> get() const;
  /// Waits, then says where the time went.
  Timing timing() const;
  bool running() const;
  bool done() const;
  /// Withdraws a run that has not started, so that get() throws CancelledError. Returns whether
  /// the run is now withdrawn.
  bool cancel();

 private:
  friend class Model;
  Future() = default;
  struct State;
  std::shared_ptr<State> state_;
};

/// A handle to a loaded model. Copies share weights and plans.
class Model {
 public:
  /// Takes an ONNX file, an MXNet symbol or a checkpoint's folder. Throws UnsupportedError with a
  /// list of everything that the model needs and Smalti lacks.
  static Model load(const std::filesystem::path& path, const LoadOptions& options = {});
  /// The same from a copy of `bytes`, which cannot refer to external data.
  static Model from_bytes(std::span<const std::byte> bytes, const LoadOptions& options = {});

  const std::vector<ValueInfo>& inputs() const;
  const std::vector<ValueInfo>& outputs() const;
  const ModelInfo& info() const;
  /// Every value that the model computes, for inputs of these shapes or else of their declared
  /// ones. A shape is absent where it depends on data.
  std::vector<ValueInfo> values(const std::map<std::string, Shape>& shapes = {}) const;
  /// For inputs of these shapes, each output's. It is absent where it depends on data.
  std::vector<std::optional<Shape>> output_shapes(std::span<const Shape> input_shapes) const;
  /// Whether, in a batch of these shapes, each row provably gets what it would get alone. It does
  /// not if the model scales by the whole batch's range, for example.
  bool has_independent_rows(std::span<const Shape> input_shapes) const;
  /// The same model, sharing its weights, with any of its values as the outputs.
  Model with_outputs(const std::vector<std::string>& names) const;
  /// The same model, sharing its weights, in the precision that a calibration of it has found.
  Model with_calibration(Calibration calibration) const;
  /// "float32", "bfloat16" or "int8".
  const std::string& precision() const;
  const std::optional<Calibration>& calibration() const;
  /// As LoadOptions named it.
  const std::string& device() const;
  /// The most threads that one run uses.
  int threads() const;
  /// A hash of the model's files. The first call reads them all.
  uint64_t fingerprint() const;

  /// Pays every first-call cost for these input shapes: planning, packing weights, faulting in
  /// memory and starting threads. Inputs of fixed shape may be left out.
  void prepare(const std::map<std::string, Shape>& shapes = {}) const;

  /// Takes tensors in the order of inputs() and gives them in the order of outputs(). The work is
  /// finished on return, and the outputs belong to the caller.
  std::vector<Tensor> run(std::span<const Tensor> inputs, const RunOptions& options = {}) const;

  /// Queues a run on the pool. `on_done` is called once, on the thread that ends or cancels the
  /// run, and must not throw.
  Future submit(std::vector<Tensor> inputs, std::function<void(const Future&)> on_done = {}) const;

  /// Times each step of `runs` warm runs.
  Profile profile(std::span<const Tensor> inputs, int runs = 10) const;

 private:
  std::vector<Tensor> timed_run(std::span<const Tensor> inputs, Timing& timing) const;

  friend struct ModelInternals;
  struct Impl;
  explicit Model(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
  std::shared_ptr<Impl> impl_;
};

}  // namespace smalti
