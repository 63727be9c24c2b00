// Model::submit and its Future.
#include <atomic>
#include <exception>
#include <utility>

#include "base/clock.h"
#include "base/os/process.h"
#include "base/os/thread.h"
#include "smalti/error.h"
#include "smalti/model.h"
#include "threads/pool.h"

namespace smalti {

struct Future::State {
  /// Whoever sets this, a worker or cancel(), ends the run.
  std::atomic<bool> claimed{false};
  std::atomic<bool> cancelled{false};
  std::atomic<uint32_t> done{0};

  double submitted = now();
  std::vector<Tensor> inputs;
  std::function<void(const Future&)> on_done;
  std::vector<Tensor> outputs;
  std::exception_ptr error;
  Timing timing;

  int process = process_id();

  bool is_inherited() const { return done == 0 && process != process_id(); }

  void wait() {
    if (is_inherited()) throw InvalidInputError("a submitted run cannot be carried across fork");
    sleep_while(done, 0);
  }

  void end(const Future& future) {
    inputs.clear();
    done.store(1);
    wake_all(done);
    if (const auto callback = std::exchange(on_done, nullptr)) callback(future);
  }
};

Future Model::submit(std::vector<Tensor> inputs, std::function<void(const Future&)> on_done) const {
  Future future;
  future.state_ = std::make_shared<Future::State>();
  future.state_->inputs = std::move(inputs);
  future.state_->on_done = std::move(on_done);
  threads::post([model = *this, future] {
    Future::State& state = *future.state_;
    if (state.claimed.exchange(true)) return;
    const double start = now();
    Timing& timing = state.timing;
    try {
      state.outputs = model.timed_run(state.inputs, timing);
    } catch (...) {
      state.error = std::current_exception();
    }
    if (timing.compute == 0) timing.compute = now() - start;  // no device has measured it
    timing.queued += start - state.submitted;
    state.end(future);
  });
  return future;
}

std::vector<Tensor> Future::get() const {
  state_->wait();
  if (state_->cancelled) throw CancelledError("the run was cancelled");
  if (state_->error) std::rethrow_exception(state_->error);
  return state_->outputs;
}

Timing Future::timing() const {
  state_->wait();
  return state_->timing;
}

bool Future::running() const { return state_->claimed && !state_->cancelled && !done(); }

bool Future::done() const { return state_->done != 0 || state_->is_inherited(); }

bool Future::cancel() {
  if (state_->is_inherited() || state_->claimed.exchange(true)) return state_->cancelled;
  state_->cancelled = true;
  state_->timing.queued = now() - state_->submitted;
  state_->end(*this);
  return true;
}

}  // namespace smalti
