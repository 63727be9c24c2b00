// Moves ordinary memory to and from a GPU through two pinned buffers, so that one is filled or
// emptied while the other is under way.
#pragma once

#include <array>
#include <span>

#include "cuda/runtime.h"

namespace smalti::cuda {

class Staging {
 public:
  static constexpr size_t kMostBufferBytes = size_t{8} << 20;

  /// The stream must outlive it. If no transfer will be large, `most_bytes` keeps the buffers
  /// small.
  explicit Staging(const Stream& stream, size_t most_bytes = kMostBufferBytes);

  /// Queues the copy. The source is free on return.
  void upload(void* to, const void* from, size_t bytes, int threads = 1);
  template <class T>
  void upload(void* to, std::span<const T> items) {
    upload(to, items.data(), items.size_bytes());
  }
  /// The same from pieces of one size, which come to lie side by side.
  void upload(void* to, std::span<const uint8_t* const> pieces, size_t bytes_each);

  /// Waits for the stream's earlier work and for the copy.
  void download(void* to, const void* from, size_t bytes);

 private:
  struct Buffer {
    std::byte* data = nullptr;
    Event copied;
  };

  /// Calls fill(buffer, offset, size) for each part.
  void send(void* to, size_t bytes, FunctionRef<void(std::byte*, size_t, size_t)> fill);

  const Stream& stream_;
  size_t buffer_bytes_;
  PinnedMemory memory_;
  std::array<Buffer, 2> buffers_;
  size_t turn_ = 0;
};

}  // namespace smalti::cuda
