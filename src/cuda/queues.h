// A model runs on two streams, so that one run's copies overlap another's kernels.
#pragma once

#include <array>
#include <condition_variable>
#include <mutex>

#include "cuda/blas.h"

namespace smalti::cuda {

struct Queue {
  Queue(int its_index, void* workspace, bool allows_tf32)
      : index(its_index), blas(stream, workspace, allows_tf32) {}

  int index;
  Stream stream;
  Blas blas;
  Event started;
  Event uploaded;
  Event computed;
  Event downloaded;
};

class Queues {
 public:
  static constexpr int kCount = 2;
  static constexpr int kAny = -1;

  explicit Queues(bool allows_tf32);

  /// The sole use of a queue, for which it waits.
  class Lease {
   public:
    explicit Lease(Queues& queues, int wanted = kAny);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    const Queue& queue() const { return queues_.queues_[index_]; }

   private:
    Queues& queues_;
    int index_ = 0;
  };

 private:
  DeviceMemory workspaces_;
  std::array<Queue, kCount> queues_;
  std::mutex mutex_;
  std::condition_variable returned_;
  std::array<bool, kCount> taken_ = {};
};

}  // namespace smalti::cuda
