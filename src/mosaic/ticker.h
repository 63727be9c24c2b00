// Parallel loops that report their progress, and can be stopped.
#pragma once

#include <atomic>

#include "base/clock.h"
#include "smalti/mosaic.h"
#include "threads/pool.h"

namespace smalti::mosaic {

class Ticker {
 public:
  explicit Ticker(const Control& control)
      : control_(control), threads_(threads::resolve_threads(control.threads)) {}

  int threads() const { return threads_; }

  void begin(std::string_view unit, int64_t total) {
    progress_ = {unit, 0, total};
    done_ = 0;
    reported_at_ = 0;
    tick();
  }

  /// From any thread.
  void count(int64_t units) { done_.fetch_add(units, std::memory_order_relaxed); }

  /// Reports if it is time to. Only the calling thread, which has slot 0 of a loop, does.
  void tick(int slot = 0) {
    constexpr double kSecondsBetween = 0.02;
    if (slot != 0 || !control_.on_progress || now() - reported_at_ < kSecondsBetween) return;
    progress_.done = done_.load(std::memory_order_relaxed);
    control_.on_progress(progress_);
    reported_at_ = now();
  }

  /// A parallel loop in which each index counts for so many units.
  void for_each(int64_t indices, FunctionRef<void(int64_t index, int slot)> body,
                int64_t units = 1) {
    threads::parallel_for(indices, threads_, [&](int64_t index, int slot) {
      body(index, slot);
      count(units);
      tick(slot);
    });
  }

 private:
  const Control& control_;
  int threads_;
  Progress progress_;
  std::atomic<int64_t> done_ = 0;
  double reported_at_ = 0;
};

}  // namespace smalti::mosaic
