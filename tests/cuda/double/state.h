// What the double's files share. One lock guards it all, and is held while queued work runs.
#pragma once

#include <cuda_runtime.h>

#include <cstdio>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "double.h"

namespace cuda_double {

using Work = std::function<void()>;

/// A mistake of the caller's.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};
struct OutOfMemory {};
struct SpoiledCapture {};

inline void expect(bool condition, const char* mistake) {
  if (!condition) throw Refusal(mistake);
}

/// For mistakes in destructors, whose status nobody reads.
inline void insist(bool condition, const char* mistake) {
  if (condition) return;
  std::fputs(mistake, stderr);
  std::abort();
}

/// Runs one of the API's calls, and turns what it throws into a status.
cudaError_t call(const Work& body);

extern CudaDoubleCounts counts;
extern thread_local int current_gpu;

// streams.cc

/// Queues the work, or adds it to the stream's capture. Returns whether it was queued.
bool submit(cudaStream_t stream, Work work);
/// Throws, and spoils the capture, if this thread is capturing.
void expect_no_capture();
/// As a call that waits for the whole GPU does, whichever thread is capturing.
void spoil_captures();

// memory.cc

/// Throws OutOfMemory if it is this one's turn to fail.
void count_allocation();
/// Of a range that lies within one block, and otherwise cudaMemoryTypeUnregistered.
cudaMemoryType type_of(const void* address, size_t bytes);
void expect_no_host_pointer(const void* argument, size_t bytes);
/// The GPU's memory can be touched only while one of these exists.
struct DeviceAccess {
  DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
  ~DeviceAccess();
};

}  // namespace cuda_double
