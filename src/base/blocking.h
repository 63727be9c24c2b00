#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <future>
#include <vector>

#include "base/function_ref.h"

namespace smalti {

/// For so many calls to a file system that may be local. A thread costs as much as a few of them.
inline int threads_to_wait_for(int64_t calls) {
  return static_cast<int>(std::clamp<int64_t>(calls / 16, 1, 16));
}

/// Calls body(index) for each index in [0, count), on the caller and up to `threads` - 1 new
/// threads. It is for calls that wait on a network, which must not occupy the pool.
inline void for_each_blocking(int64_t count, int threads, FunctionRef<void(int64_t)> body) {
  // Each has an index of its own first, or on a busy machine the caller would do them all.
  std::atomic<int64_t> next{std::max(threads, 1)};
  const auto work = [&](int64_t first) {
    try {
      for (int64_t index = first; index < count; index = next++) body(index);
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> helpers;
  for (int helper = 1; helper < std::min<int64_t>(threads, count); ++helper) {
    helpers.push_back(std::async(std::launch::async, work, helper));
  }
  work(0);
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace smalti
