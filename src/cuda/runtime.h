// Owners for what the CUDA runtime hands out. All need their GPU to be current when they are made
// and used, and make it so when they are destroyed.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "base/function_ref.h"
#include "base/gpu.h"

namespace smalti::cuda {

/// Throws LimitError if the memory has run out, and otherwise GpuError. `action` follows "cannot".
void check(cudaError_t status, const char* action);

/// Throws UnsupportedError, with the reason, if there is none.
int gpu_count();

/// Makes a GPU this thread's current one until the end of the scope. Throws UnsupportedError if it
/// does not exist, or if this process was forked from one that had used CUDA.
class Current {
 public:
  explicit Current(const Gpu& gpu);
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current();

 private:
  int ordinal_;
  int previous_ = 0;
};

int current_ordinal();

/// Calls `destroy` on that GPU, and while no thread captures a graph, as destroying may wait for
/// the whole GPU, which spoils a capture. A forked child leaves its parent's handles alone.
void destroy_on(int ordinal, FunctionRef<void()> destroy);

template <auto kDestroy>
struct Destroy {
  void operator()(auto* handle) const {
    destroy_on(ordinal, [&] { kDestroy(handle); });
  }
  int ordinal;
};
template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<kDestroy>>;

/// Takes a handle that the current GPU has just given.
template <class Owner>
void adopt(Owner& owner, typename Owner::pointer handle) {
  owner = Owner(handle, {current_ordinal()});
}

class DeviceMemory {
 public:
  DeviceMemory() = default;
  explicit DeviceMemory(size_t bytes);

  template <class T = std::byte>
  T* at(size_t offset = 0) const {
    return reinterpret_cast<T*>(static_cast<std::byte*>(block_.get()) + offset);
  }
  size_t size() const { return block_ ? size_ : 0; }

 private:
  Owned<void*, cudaFree> block_;
  size_t size_ = 0;
};

/// Host memory that the GPU can copy from and to while the CPU does something else.
class PinnedMemory {
 public:
  PinnedMemory() = default;
  explicit PinnedMemory(size_t bytes);

  std::byte* at(size_t offset = 0) const { return static_cast<std::byte*>(block_.get()) + offset; }
  size_t size() const { return block_ ? size_ : 0; }

 private:
  Owned<void*, cudaFreeHost> block_;
  size_t size_ = 0;
};

/// Gives offsets to blocks that will share one allocation.
class Carver {
 public:
  /// What cudaMalloc gives, and cuBLAS wants for its workspace.
  static constexpr size_t kAlignment = 256;

  size_t take(size_t bytes) {
    const size_t offset = size_;
    size_ += (bytes + kAlignment - 1) / kAlignment * kAlignment;
    return offset;
  }
  size_t size() const { return size_; }

 private:
  size_t size_ = 0;
};

bool is_on_a_gpu(const void* address);

/// Whoever waits for one sleeps, since its CPU has images to decode.
class Event {
 public:
  Event();

  /// During a capture, this has the graph record it on each replay.
  void record(cudaStream_t stream, bool is_captured = false) const;
  /// Returns at once if it was never recorded.
  void wait() const;
  /// Both must have been reached.
  double seconds_since(const Event& earlier) const;

 private:
  Owned<cudaEvent_t, cudaEventDestroy> event_;
};

/// Never waits for the default stream, which a capture could not bear.
class Stream {
 public:
  Stream();

  operator cudaStream_t() const { return stream_.get(); }
  /// Queues a copy. Each side is on the GPU or pinned.
  void copy(void* to, const void* from, size_t bytes) const;
  void fill(void* to, uint8_t value, size_t bytes) const;
  void wait() const;

 private:
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  Event drained_;
};

/// If an exception ends the scope, waits for the stream, whose work may use memory that is about to
/// be freed or used again.
class DrainOnError {
 public:
  explicit DrainOnError(const Stream& stream);
  DrainOnError(const DrainOnError&) = delete;
  DrainOnError& operator=(const DrainOnError&) = delete;
  ~DrainOnError();

 private:
  const Stream& stream_;
  int exceptions_;
};

/// Work that is launched many times. Other code in the process spoils a capture by waiting for the
/// whole GPU. If that happens again and again, each launch queues the work anew.
class Graph {
 public:
  /// It queues work on the stream, and must neither allocate nor wait.
  using Enqueue = std::function<void(bool is_captured)>;

  Graph(const Stream& stream, Enqueue enqueue);

  void launch() const;

 private:
  /// Leaves no graph if the capture was spoiled.
  void capture();

  const Stream& stream_;
  Enqueue enqueue_;
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph_;
};

}  // namespace smalti::cuda
