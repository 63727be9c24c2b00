#include "cuda/staging.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "threads/pool.h"

namespace smalti::cuda {

Staging::Staging(const Stream& stream, size_t most_bytes)
    : stream_(stream),
      buffer_bytes_(std::clamp<size_t>(most_bytes, 1, kMostBufferBytes)),
      memory_(2 * buffer_bytes_) {
  buffers_[0].data = memory_.at();
  buffers_[1].data = memory_.at(buffer_bytes_);
}

void Staging::send(void* to, size_t bytes, FunctionRef<void(std::byte*, size_t, size_t)> fill) {
  for (size_t offset = 0; offset < bytes; offset += buffer_bytes_) {
    const Buffer& buffer = buffers_[turn_++ % 2];
    const size_t size = std::min(buffer_bytes_, bytes - offset);
    buffer.copied.wait();
    fill(buffer.data, offset, size);
    stream_.copy(static_cast<std::byte*>(to) + offset, buffer.data, size);
    buffer.copied.record(stream_);
  }
}

void Staging::upload(void* to, const void* from, size_t bytes, int threads) {
  // One core copies more slowly than the bus does.
  constexpr int64_t kBytesPerThread = 1 << 20;
  send(to, bytes, [&](std::byte* buffer, size_t offset, size_t size) {
    const int64_t parts = ceil_div(static_cast<int64_t>(size), kBytesPerThread);
    threads::parallel_for(parts, threads, [&](int64_t index, int /*slot*/) {
      const Range part = share(static_cast<int64_t>(size), parts, index);
      std::memcpy(buffer + part.begin, static_cast<const std::byte*>(from) + offset + part.begin,
                  part.size());
    });
  });
}

void Staging::upload(void* to, std::span<const uint8_t* const> pieces, size_t bytes_each) {
  send(to, pieces.size() * bytes_each, [&](std::byte* buffer, size_t offset, size_t size) {
    for (size_t done = 0; done < size;) {
      const size_t within = (offset + done) % bytes_each;
      const size_t run = std::min(bytes_each - within, size - done);
      std::memcpy(buffer + done, pieces[(offset + done) / bytes_each] + within, run);
      done += run;
    }
  });
}

void Staging::download(void* to, const void* from, size_t bytes) {
  const auto size_at = [&](size_t offset) { return std::min(buffer_bytes_, bytes - offset); };
  const auto buffer_at = [&](size_t offset) -> const Buffer& {
    return buffers_[offset / buffer_bytes_ % 2];
  };
  const auto request = [&](size_t offset) {
    if (offset >= bytes) return;
    stream_.copy(buffer_at(offset).data, static_cast<const std::byte*>(from) + offset,
                 size_at(offset));
    buffer_at(offset).copied.record(stream_);
  };
  request(0);
  for (size_t offset = 0; offset < bytes; offset += buffer_bytes_) {
    request(offset + buffer_bytes_);
    buffer_at(offset).copied.wait();
    std::memcpy(static_cast<std::byte*>(to) + offset, buffer_at(offset).data, size_at(offset));
  }
}

}  // namespace smalti::cuda
