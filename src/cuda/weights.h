// A model's constants on the GPU. Each goes there once, for all the plans that use it.
#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "cuda/runtime.h"
#include "ops/framework/schedule.h"

namespace smalti::cuda {

class Weights {
 public:
  /// By buffer: where each constant that a step reads lies, which keeps it there. Others are null.
  std::vector<std::shared_ptr<std::byte>> place(const ops::Schedule& schedule);

 private:
  using Key = std::pair<const void*, size_t>;

  std::mutex mutex_;
  /// By the host's address and size. The device's copy holds the host's, so no address recurs.
  std::map<Key, std::weak_ptr<std::byte>> placed_;
};

}  // namespace smalti::cuda
