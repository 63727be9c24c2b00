// Locks that a child process can still take after fork, whatever other threads were doing.
#pragma once

#include <atomic>
#include <cstdint>

namespace smalti {

/// Holds the one process-wide lock, which fork takes too, so the child finds the data whole. For
/// a few instructions of bookkeeping only; it does not nest.
class BriefLock {
 public:
  BriefLock();
  BriefLock(const BriefLock&) = delete;
  BriefLock& operator=(const BriefLock&) = delete;
  ~BriefLock();
};

/// A mutex that keeps threads from repeating slow work. It must guard no data, as a child process
/// finds it open.
class ForkSafeMutex {
 public:
  void lock();
  void unlock();

 private:
  std::atomic<uint32_t> holder_process_{0};
};

/// Makes fork wait until the end of the scope, for ten seconds at most. It is for background
/// threads inside libraries whose own locks a child would find taken. fork's handlers that were
/// registered before its first use run after the wait.
class ForkDelay {
 public:
  ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
  ~ForkDelay();
};

}  // namespace smalti
