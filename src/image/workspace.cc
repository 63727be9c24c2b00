#include "image/workspace.h"

namespace smalti::image {
namespace {

/// Enough for a 16-megapixel photo.
constexpr size_t kMostBytesKept = size_t{64} << 20;

thread_local std::array<Memory, Workspace::kUses> thread_buffers;

}  // namespace

Workspace::Workspace() : buffers_(thread_buffers) {}

Workspace::~Workspace() {
  size_t total = 0;
  for (const Memory& memory : buffers_) total += memory.size();
  if (total > kMostBytesKept) buffers_ = {};
}

uint8_t* Workspace::buffer(Use use, int64_t bytes) {
  Memory& memory = buffers_[use];
  if (memory.size() < static_cast<size_t>(bytes)) {
    memory = {};
    // The headroom saves growing again for each image that is slightly larger.
    memory = Memory::resident(bytes + bytes / 8);
  }
  return memory.data<uint8_t>();
}

}  // namespace smalti::image
