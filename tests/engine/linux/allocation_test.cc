// Counts allocations by replacing operator new.

#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>

#include "engine/small_models.h"

namespace {

std::atomic<int64_t> allocations = 0;

void* allocate(size_t bytes, size_t alignment) {
  ++allocations;
  void* block = nullptr;
  if (posix_memalign(&block, alignment, bytes) != 0) throw std::bad_alloc();
  return block;
}

}  // namespace

void* operator new(size_t bytes) { return allocate(bytes, alignof(std::max_align_t)); }
void* operator new(size_t bytes, std::align_val_t alignment) {
  return allocate(bytes, static_cast<size_t>(alignment));
}
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, size_t /*bytes*/) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, std::align_val_t /*alignment*/) noexcept {
  std::free(block);
}

namespace smalti {
namespace {

TEST(Model, AWarmRunAllocatesOnlyItsOutputs) {
  const Model model = residual_model(5);
  const Tensor input = random_tensor({1, 32, 70, 66});
  model.prepare({{"x0", input.shape()}});

  int64_t before = allocations;
  {
    std::vector<Tensor> outputs;
    outputs.emplace_back(DType::kFloat32, input.shape());
  }
  const int64_t for_outputs = allocations - before;
  ASSERT_GT(for_outputs, 0);

  for (int round = 0; round < 20; ++round) {  // through the tuner's trials too
    before = allocations;
    model.run({&input, 1});
    EXPECT_EQ(allocations - before, for_outputs);
  }
}

}  // namespace
}  // namespace smalti
