#include "dataset/blobs/blob.h"

#include <arrow/buffer.h>

#include <algorithm>

#include "dataset/storage/arrow_errors.h"

namespace smalti::dataset {

Blob loaded(Blob blob, const std::function<bool(uint64_t stamp)>& is_known) {
  while (blob.load) {
    const uint64_t stamp = blob.stamp;
    if (stamp != 0 && is_known && is_known(stamp)) return {.stamp = stamp};
    blob = blob.load();
    if (stamp != 0) blob.stamp = stamp;
  }
  return blob;
}

Blob by_itself(Blob blob, arrow::MemoryPool* pool) {
  if (!blob.owner || blob.is_alone) return blob;
  Blob copy = copy_to_blob(blob.bytes, pool);
  copy.array = std::move(blob.array);
  return copy;
}

std::pair<Blob, std::byte*> new_blob(int64_t bytes, arrow::MemoryPool* pool) {
  std::shared_ptr<arrow::Buffer> buffer = value_of(arrow::AllocateBuffer(bytes, pool));
  const std::span room = buffer->mutable_span_as<std::byte>();
  return {{.bytes = room, .owner = std::move(buffer), .is_alone = true}, room.data()};
}

Blob copy_to_blob(std::span<const std::byte> bytes, arrow::MemoryPool* pool) {
  auto [blob, out] = new_blob(std::ssize(bytes), pool);
  std::copy(bytes.begin(), bytes.end(), out);
  return std::move(blob);
}

}  // namespace smalti::dataset
