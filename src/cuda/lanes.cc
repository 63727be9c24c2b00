#include "cuda/lanes.h"

namespace smalti::cuda {

Lanes::Lanes(bool allows_tf32)
    : workspaces_(kCount * Blas::kWorkspaceBytes),
      lanes_{Lane(0, workspaces_.at(), allows_tf32),
             Lane(1, workspaces_.at(Blas::kWorkspaceBytes), allows_tf32)} {}

Lanes::Lease::Lease(Lanes& lanes, int wanted) : lanes_(lanes) {
  std::unique_lock lock(lanes_.mutex_);
  lanes_.returned_.wait(lock, [&] {
    index_ = wanted != kAny ? wanted : static_cast<int>(lanes_.taken_[0]);
    return !lanes_.taken_[index_];
  });
  lanes_.taken_[index_] = true;
}

Lanes::Lease::~Lease() {
  const std::lock_guard lock(lanes_.mutex_);
  lanes_.taken_[index_] = false;
  lanes_.returned_.notify_all();
}

}  // namespace smalti::cuda
