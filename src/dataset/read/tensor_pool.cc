#include "dataset/read/tensor_pool.h"

#include <algorithm>
#include <list>

#include "base/os/fork_safe.h"
#include "base/os/memory.h"
#include "base/shape.h"

namespace smalti::dataset {
namespace {

/// malloc recycles smaller blocks well enough.
constexpr size_t kLarge = size_t{128} << 10;

/// A list, so that blocks move in and out under the lock with nothing allocated or freed there.
using Blocks = std::list<Memory>;

}  // namespace

struct TensorPool::Spares {
  Blocks take(size_t size) {
    Blocks taken;
    const BriefLock lock;
    const auto fitting = std::ranges::find_if(blocks, [&](const Memory& block) {
      return block.size() >= size && block.size() / 5 * 4 <= size;
    });
    if (fitting == blocks.end()) return taken;
    bytes -= fitting->size();
    taken.splice(taken.end(), blocks, fitting);
    return taken;
  }

  /// Leaves in `returned` the oldest blocks, if there is no room for them.
  void put(Blocks& returned) {
    const BriefLock lock;
    bytes += returned.front().size();
    blocks.splice(blocks.begin(), returned);
    while (bytes > max_bytes && blocks.size() > 1) {
      bytes -= blocks.back().size();
      returned.splice(returned.end(), blocks, std::prev(blocks.end()));
    }
  }

  size_t max_bytes;
  size_t bytes = 0;
  /// The latest comes first, as it may still be in cache.
  Blocks blocks;
};

TensorPool::TensorPool(size_t max_spare_bytes)
    : spares_(std::make_shared<Spares>(Spares{max_spare_bytes})) {}

Tensor TensorPool::allocate(DType dtype, Shape shape) const {
  const size_t size = checked_bytes(dtype, shape);
  if (size < kLarge) return {dtype, std::move(shape)};
  Blocks block = spares_->take(size);
  if (block.empty()) block.push_back(Memory::resident(size));
  const void* data = block.front().data();
  const std::shared_ptr<Blocks> owner(new Blocks(std::move(block)),
                                      [pool = std::weak_ptr(spares_)](Blocks* unused) {
                                        if (const auto spares = pool.lock()) spares->put(*unused);
                                        delete unused;
                                      });
  return {dtype, std::move(shape), data, owner};
}

}  // namespace smalti::dataset
