#include "cuda/queues.h"

namespace smalti::cuda {

Queues::Queues(bool allows_tf32)
    : workspaces_(kCount * Blas::kWorkspaceBytes),
      queues_{Queue(0, workspaces_.at(), allows_tf32),
              Queue(1, workspaces_.at(Blas::kWorkspaceBytes), allows_tf32)} {}

Queues::Lease::Lease(Queues& queues, int wanted) : queues_(queues) {
  std::unique_lock lock(queues_.mutex_);
  queues_.returned_.wait(lock, [&] {
    index_ = wanted != kAny ? wanted : static_cast<int>(queues_.taken_[0]);
    return !queues_.taken_[index_];
  });
  queues_.taken_[index_] = true;
}

Queues::Lease::~Lease() {
  const std::lock_guard lock(queues_.mutex_);
  queues_.taken_[index_] = false;
  queues_.returned_.notify_all();
}

}  // namespace smalti::cuda
