// Running a kernel. Threads follow each other on one fiber until one reaches a barrier. It then
// keeps that fiber, and the next thread gets another. So a kernel without barriers is a plain loop.
#include <ucontext.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <numeric>
#include <random>
#include <set>
#include <utility>

#include "state.h"

dim3 threadIdx;
dim3 blockIdx;

// The linker defines these.
extern "C" char __start_smalti_shared[], __stop_smalti_shared[];

namespace cuda_double {
namespace {

struct Fiber {
  static constexpr size_t kStackBytes = 64 << 10;

  ucontext_t context;
  std::unique_ptr<char[]> stack;
  unsigned thread = 0;
};

class Block {
 public:
  void run(unsigned threads, const Work& body) {
    std::memset(__start_smalti_shared, 0xFF, __stop_smalti_shared - __start_smalti_shared);
    body_ = &body;
    if (order_.size() != threads || ++blocks_since_shuffle_ == kBlocksPerShuffle) {
      order_.resize(threads);
      std::iota(order_.begin(), order_.end(), 0);
      std::ranges::shuffle(order_, random);
      blocks_since_shuffle_ = 0;
    }
    unstarted_ = order_;
    while (!unstarted_.empty()) resume(idle_fiber());
    while (!waiting_.empty()) {
      if (waiting_.size() != threads || lines_.size() != 1) {
        std::fputs("the threads of a block do not all reach the same barrier\n", stderr);
        std::abort();
      }
      result_ = std::exchange(votes_, 0);
      lines_.clear();
      released_.swap(waiting_);
      std::ranges::shuffle(released_, random);
      for (Fiber* fiber : released_) resume(*fiber);
      released_.clear();
    }
  }

  int barrier(int vote, int line) {
    votes_ += vote != 0 ? 1 : 0;
    lines_.insert(line);
    waiting_.push_back(running_);
    running_->thread = threadIdx.x;
    yield();
    return result_;
  }

  std::minstd_rand random;

 private:
  static constexpr int kBlocksPerShuffle = 16;

  static void work();

  Fiber& idle_fiber() {
    if (!idle_.empty()) {
      Fiber& fiber = *idle_.back();
      idle_.pop_back();
      return fiber;
    }
    start(fibers_.emplace_back());
    return fibers_.back();
  }

  [[gnu::noinline]] static void start(Fiber& fiber) {
    fiber.stack = std::make_unique<char[]>(Fiber::kStackBytes);
    getcontext(&fiber.context);
    fiber.context.uc_stack = {fiber.stack.get(), 0, Fiber::kStackBytes};
    makecontext(&fiber.context, work, 0);
    // AddressSanitizer would otherwise forget the stack's redzones at each switch, slowly.
    fiber.context.uc_stack = {};
  }

  void resume(Fiber& fiber) {
    running_ = &fiber;
    threadIdx.x = fiber.thread;
    swapcontext(&scheduler_, &fiber.context);
  }
  void yield() { swapcontext(&running_->context, &scheduler_); }

  const Work* body_ = nullptr;
  std::vector<unsigned> order_;
  int blocks_since_shuffle_ = 0;
  std::vector<unsigned> unstarted_;
  ucontext_t scheduler_ = {};
  std::deque<Fiber> fibers_;
  Fiber* running_ = nullptr;
  std::vector<Fiber*> idle_;
  std::vector<Fiber*> waiting_;
  std::vector<Fiber*> released_;
  std::set<int> lines_;
  int votes_ = 0;
  int result_ = 0;
};

Block& block = *new Block();
auto& loaded = *new std::set<const void*>();

void Block::work() {
  for (;; block.idle_.push_back(block.running_), block.yield()) {
    while (!block.unstarted_.empty()) {
      threadIdx.x = block.unstarted_.back();
      block.unstarted_.pop_back();
      (*block.body_)();
    }
  }
}

void load_once(const void* kernel) { counts.loads += loaded.insert(kernel).second ? 1 : 0; }

}  // namespace

cudaError_t load(const void* kernel) {
  return call([&] { load_once(kernel); });
}

cudaError_t launch(const cudaLaunchConfig_t& config, const void* kernel, const void* argument,
                   size_t argument_bytes, Work thread) {
  return call([&] {
    const unsigned blocks = config.gridDim.x;
    const unsigned threads = config.blockDim.x;
    expect(blocks >= 1 && blocks <= INT32_MAX && threads >= 1 && threads <= 1024,
           "the launch has too few or too many threads");
    if (argument != nullptr) expect_no_host_pointer(argument, argument_bytes);
    load_once(kernel);
    const auto run_grid = [blocks, threads, thread = std::move(thread)] {
      std::vector<unsigned> order(blocks);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::shuffle(order, block.random);
      for (const unsigned index : order) {
        blockIdx.x = index;
        block.run(threads, thread);
      }
    };
    if (submit(config.stream, run_grid)) ++counts.launches;
  });
}

}  // namespace cuda_double

int __syncthreads_count(int predicate, int line) {
  return cuda_double::block.barrier(predicate, line);
}
