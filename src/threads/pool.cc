#include "threads/pool.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/fail.h"
#include "base/os/cpu_budget.h"
#include "base/os/fork_safe.h"
#include "base/os/memory.h"
#include "base/os/process.h"
#include "base/os/thread.h"
#include "threads/float_mode.h"

namespace smalti::threads {
namespace {

constexpr int kMaxThreads = 256;
/// A waiting thread keeps its CPU this long, then offers it to others between looks.
constexpr double kPoliteAfterSeconds = 50e-6;
/// Long enough to bridge a serial step; waking a sleeper costs tens of microseconds.
constexpr double kSpinSeconds = 1e-3;

/// Returns false if `ready` still does not hold after kSpinSeconds.
template <class Predicate>
bool spin_until(Predicate ready) {
  if (ready()) return true;
  const double start = now();
  double waited = 0;
  while (waited < kSpinSeconds) {
    for (int look = 0; look < 16; ++look) {
      if (ready()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#else
      asm volatile("yield");
#endif
    }
    if (waited > kPoliteAfterSeconds) std::this_thread::yield();
    waited = now() - start;
  }
  return false;
}

struct Loop;

/// One thread's place in a loop, with the indices that it starts on. Others take from them once
/// their own are gone.
struct alignas(kCacheLine) Seat {
  Loop* loop;
  int64_t next;  // accessed atomically
  int64_t end;
  int slot;
  int worker;
};

struct Loop {
  FunctionRef<void(int64_t, int)> body;
  Seat* seats;
  int seat_count;
  FloatMode mode = float_mode();
  std::atomic<int> helping{0};
  std::atomic<bool> failed{false};
  std::exception_ptr error;

  /// The seats before this have no indices left. Threads share it, so that each seat is found empty
  /// about once, and not once by every thread.
  alignas(kCacheLine) std::atomic<int> emptied{0};

  void empty(Seat& seat, int slot) {
    const std::atomic_ref next(seat.next);
    while (!failed.load(std::memory_order_relaxed) &&
           next.load(std::memory_order_relaxed) < seat.end) {
      if (const int64_t index = next.fetch_add(1, std::memory_order_relaxed); index < seat.end)
        body(index, slot);
    }
  }

  void work(int slot) noexcept {
    try {
      empty(seats[slot], slot);
      for (int at = emptied.load(std::memory_order_relaxed); at < seat_count;) {
        empty(seats[at], slot);
        if (emptied.compare_exchange_strong(at, at + 1, std::memory_order_relaxed)) ++at;
      }
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
  }
};

/// Marks a worker that takes no offers.
Seat engaged;

struct alignas(kCacheLine) Worker {
  /// Null when idle, &engaged when working, and otherwise a seat that it has yet to take.
  std::atomic<Seat*> offer{nullptr};
  std::atomic<uint32_t> asleep{0};
  std::atomic<bool> started{false};

  bool swap_offer(Seat* from, Seat* to) { return offer.compare_exchange_strong(from, to); }
};

thread_local int busy_depth = 0;

class Pool {
 public:
  int size() const { return static_cast<int>(workers_.size()); }

  bool has_tasks() const { return unfinished_.load() > 0; }

  void add_busy(int change) { busy_.fetch_add(change, std::memory_order_relaxed); }

  /// The caller's fair share of the CPUs, its own included.
  int fair_share() const { return size() / std::max(busy_.load(std::memory_order_relaxed), 1); }

  void run_loop(int64_t count, int threads, FunctionRef<void(int64_t, int)> body) {
    Seat seats[kMaxThreads];
    Loop loop{body, seats, threads};
    for (int slot = 0; slot < threads; ++slot) {
      const Range indices = share(count, threads, slot);
      seats[slot] = {&loop, indices.begin, indices.end, slot, -1};
    }
    loop.helping.store(threads - 1, std::memory_order_relaxed);
    int offered = 1;
    for (int index = 0; index < size() && offered < threads; ++index) {
      Worker& worker = workers_[index];
      if (!worker.swap_offer(nullptr, &seats[offered])) continue;
      seats[offered++].worker = index;
      rouse(worker);
    }

    loop.work(0);

    // All indices are taken, so a worker that has not arrived is not worth waiting for.
    int absent = threads - offered;
    for (int slot = 1; slot < offered; ++slot) {
      absent += workers_[seats[slot].worker].swap_offer(&seats[slot], nullptr);
    }
    const auto finished = [&] { return loop.helping.load(std::memory_order_acquire) == absent; };
    if (!spin_until(finished)) {
      while (!finished()) nap(50);
    }
    if (loop.error) std::rethrow_exception(loop.error);
  }

  void post(std::function<void()> task) {
    {
      const std::lock_guard lock(queue_mutex_);
      queue_.push_back(std::move(task));
      ++queued_;
      ++unfinished_;
    }
    // One idle worker for each waiting task. An engaged one looks at the queue when it is done.
    int unserved = queued_.load();
    for (Worker& worker : workers_) {
      if (worker.offer.load() != nullptr) continue;
      rouse(worker);
      if (--unserved <= 0) break;
    }
  }

 private:
  void rouse(Worker& worker) noexcept {
    if (worker.asleep.load() != 0 && worker.asleep.exchange(0) != 0) wake_all(worker.asleep);
    if (worker.started.load(std::memory_order_relaxed) || worker.started.exchange(true)) return;
    try {
      std::thread([this, &worker] { serve(worker); }).detach();
    } catch (const std::exception&) {
      worker.started = false;  // out of threads: the others do its share
    }
  }

  [[noreturn]] void serve(Worker& self) {
    become_background_thread("smalti-worker");
    set_float_mode(kDefaultFloatMode);
    const auto has_work = [&] { return self.offer.load() != nullptr || queued_.load() > 0; };
    for (;;) {
      if (!spin_until(has_work)) {
        self.asleep.store(1);
        if (!has_work()) sleep_while(self.asleep, 1);
        self.asleep.store(0);
      }
      Seat* seat = self.offer.load();
      if (seat == nullptr && queued_.load() == 0) continue;
      if (!self.swap_offer(seat, &engaged)) continue;
      if (seat != nullptr) {
        help(self, *seat);
      } else {
        run_tasks();
        self.offer.store(nullptr);
      }
    }
  }

  static void help(Worker& self, const Seat& seat) {
    Loop& loop = *seat.loop;
    const FloatModeScope mode(loop.mode);
    ++busy_depth;
    loop.work(seat.slot);
    --busy_depth;
    self.offer.store(nullptr);  // first, so that the caller's next loop finds this worker idle
    loop.helping.fetch_sub(1, std::memory_order_release);
  }

  void run_tasks() {
    while (std::function<void()> task = next_task()) {
      {
        const BusyScope busy;
        task();
        task = nullptr;
      }
      --unfinished_;  // last, so that whoever waits for the task finds its CPU free
    }
  }

  std::function<void()> next_task() {
    const std::lock_guard lock(queue_mutex_);
    if (queue_.empty()) return nullptr;
    std::function<void()> task = std::move(queue_.front());
    queue_.pop_front();
    --queued_;
    return task;
  }

  std::vector<Worker> workers_ = std::vector<Worker>(std::min(cpu_budget(), kMaxThreads));
  alignas(kCacheLine) std::atomic<int> queued_{0};
  std::atomic<int> unfinished_{0};
  alignas(kCacheLine) std::atomic<int> busy_{0};
  std::mutex queue_mutex_;
  std::deque<std::function<void()>> queue_;
};

// Never destroyed: workers may outlive main, and in a child process its threads are gone.
std::atomic<Pool*> current_pool{nullptr};

[[maybe_unused]] const bool forgets_pool_in_child =
    on_fork({.in_child = [] { current_pool.store(nullptr); }});

Pool& pool() {
  if (Pool* existing = current_pool.load(std::memory_order_acquire)) return *existing;
  const BriefLock lock;
  if (current_pool.load() == nullptr) current_pool.store(new Pool);
  return *current_pool.load();
}

}  // namespace

int pool_size() { return pool().size(); }

int resolve_threads(int requested) {
  require(requested >= 0, "threads must be 0 (all) or more, but is {}", requested);
  return requested == 0 ? pool_size() : std::min(requested, pool_size());
}

void parallel_for(int64_t count, int threads, FunctionRef<void(int64_t, int)> body) {
  if (threads > 1 && count > 1) {
    const BusyScope busy;
    threads = static_cast<int>(std::min<int64_t>(std::min(threads, pool().fair_share()), count));
    if (threads > 1) return pool().run_loop(count, threads, body);
  }
  for (int64_t index = 0; index < count; ++index) body(index, 0);
}

bool wait_for_tasks(double seconds) {
  const Pool* existing = current_pool.load();
  const double deadline = now() + seconds;
  while (existing != nullptr && existing->has_tasks() && now() < deadline) nap(100);
  return existing == nullptr || !existing->has_tasks();
}

int fair_share() { return std::max(pool().fair_share(), 1); }

void post(std::function<void()> task) { pool().post(std::move(task)); }

BusyScope::BusyScope() {
  if (busy_depth == 0) pool().add_busy(1);
  ++busy_depth;
}

BusyScope::~BusyScope() {
  if (--busy_depth == 0) current_pool.load()->add_busy(-1);
}

}  // namespace smalti::threads
