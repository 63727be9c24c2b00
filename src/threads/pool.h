// The process's one pool. It serves two kinds of work: parallel loops, where the caller is helped
// by whichever workers are idle, and tasks, which wait in a queue for a worker.
//
// Workers start on first use, spin for at most a millisecond when idle, and are started afresh in
// a child process after fork.
#pragma once

#include <cstdint>
#include <functional>

#include "base/function_ref.h"

namespace smalti::threads {

/// The number of workers: the CPU budget when the pool was first used.
int pool_size();

/// What a user's `threads` option comes to, where 0 means the whole pool. Throws if negative.
int resolve_threads(int requested);

/// Calls body(index, slot) for each index in [0, count), on the caller and at most threads - 1
/// workers, in the caller's floating-point mode. A slot, below `threads`, belongs to one thread
/// for the whole loop, and begins with the same indices each time, which keeps caches warm.
/// It never waits for a worker to become free, so it may be nested or called from a task.
/// The first exception is rethrown once the loop has stopped.
void parallel_for(int64_t count, int threads, FunctionRef<void(int64_t index, int slot)> body);

/// Queues a task, first in and first out. It must neither throw nor wait for I/O or other tasks.
void post(std::function<void()> task);

/// Waits up to `seconds` until no task is queued or running, and returns whether none is. For a
/// process that is ending.
bool wait_for_tasks(double seconds);

/// The threads that a loop of the caller's may have now, given the others that are busy.
int fair_share();

/// Declares that this thread keeps a CPU busy until the end of the scope. Loops share only the
/// CPUs that are left, so many callers at once do not oversubscribe the machine.
class BusyScope {
 public:
  BusyScope();
  BusyScope(const BusyScope&) = delete;
  BusyScope& operator=(const BusyScope&) = delete;
  ~BusyScope();
};

}  // namespace smalti::threads
