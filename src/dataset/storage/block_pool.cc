#include "dataset/storage/block_pool.h"

#include <algorithm>
#include <list>

#include "base/os/fork_safe.h"
#include "base/os/memory.h"
#include "base/shape.h"

namespace smalti::dataset {
namespace {

/// A list, so that blocks move in and out under the lock with nothing allocated or freed there.
using Blocks = std::list<Memory>;

}  // namespace

struct BlockPool::Spares {
  /// If none fits, as many bytes of them make way for the new one.
  Blocks take(size_t size) {
    constexpr size_t kMuchLarger = 8;  // an image does not displace a whole page of them
    Blocks taken;
    Blocks displaced;
    const BriefLock lock;
    const auto fitting = std::ranges::find_if(blocks, [&](const Memory& block) {
      return block.size() >= size && block.size() / 3 * 2 <= size;
    });
    if (fitting != blocks.end()) {
      move(fitting, taken);
      return taken;
    }
    const size_t before = bytes;
    for (auto next = blocks.begin(); next != blocks.end() && before - bytes < size;) {
      if (const auto block = next++; block->size() / kMuchLarger <= size) move(block, displaced);
    }
    return taken;
  }

  /// Leaves in `returned` the blocks for which there is no room.
  void put(Blocks& returned) {
    if (!keeps_one && returned.front().size() > max_bytes) return;
    const BriefLock lock;
    bytes += returned.front().size();
    blocks.splice(blocks.begin(), returned);
    while (bytes > max_bytes && blocks.size() > 1) move(std::prev(blocks.end()), returned);
  }

  void move(Blocks::iterator block, Blocks& to) {
    bytes -= block->size();
    to.splice(to.end(), blocks, block);
  }

  size_t max_bytes;
  bool keeps_one;
  size_t bytes = 0;
  /// The latest comes first, as it may still be in cache.
  Blocks blocks;
};

BlockPool::BlockPool(size_t max_spare_bytes, bool keeps_one)
    : spares_(std::make_shared<Spares>(Spares{max_spare_bytes, keeps_one})) {}

std::shared_ptr<void> BlockPool::block(size_t size, size_t slack) const {
  Blocks block = spares_->take(size);
  if (block.empty()) block.push_back(Memory::resident(size + slack));
  void* data = block.front().data();
  const std::shared_ptr<Blocks> owner(new Blocks(std::move(block)),
                                      [pool = std::weak_ptr(spares_)](Blocks* unused) {
                                        if (const auto spares = pool.lock()) spares->put(*unused);
                                        delete unused;
                                      });
  return {owner, data};
}

Tensor BlockPool::tensor(DType dtype, Shape shape) const {
  const size_t size = checked_bytes(dtype, shape);
  if (size < kSmallest) return {dtype, std::move(shape)};
  const std::shared_ptr<void> owner = block(size);
  return {dtype, std::move(shape), owner.get(), owner};
}

}  // namespace smalti::dataset
