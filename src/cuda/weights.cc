#include "cuda/weights.h"

#include "cuda/staging.h"

namespace smalti::cuda {
namespace {

/// The constants that one plan was the first to need.
struct Block {
  DeviceMemory memory;
  std::vector<std::shared_ptr<const void>> originals;
};

}  // namespace

std::vector<std::shared_ptr<std::byte>> Weights::place(const ops::Schedule& schedule) {
  const std::lock_guard lock(mutex_);
  std::erase_if(placed_, [](const auto& entry) { return entry.second.expired(); });

  std::vector<std::shared_ptr<std::byte>> places(schedule.buffers.size());
  std::map<Key, std::vector<int>> missing;
  for (const ops::Step& step : schedule.steps) {
    for (const ops::View& operand : step.operands) {
      if (!operand.present()) continue;
      const ops::Buffer& buffer = schedule.buffers[operand.buffer];
      if (buffer.kind != ops::Buffer::Kind::kConstant) continue;
      const Key key = {buffer.data.get(), buffer.bytes};
      places[operand.buffer] = placed_[key].lock();
      if (!places[operand.buffer]) missing[key].push_back(operand.buffer);
    }
  }
  if (missing.empty()) return places;

  Carver whole;
  for (const auto& [key, buffers] : missing) whole.take(key.second);
  const auto block = std::make_shared<Block>(Block{DeviceMemory(whole.size())});
  const Stream stream;
  Staging staging(stream, whole.size());
  const DrainOnError drain(stream);
  Carver parts;
  for (const auto& [key, buffers] : missing) {
    const std::shared_ptr<std::byte> place(block, block->memory.at(parts.take(key.second)));
    staging.upload(place.get(), key.first, key.second);
    block->originals.push_back(schedule.buffers[buffers[0]].data);
    placed_[key] = place;
    for (const int buffer : buffers) places[buffer] = place;
  }
  stream.wait();
  return places;
}

}  // namespace smalti::cuda
