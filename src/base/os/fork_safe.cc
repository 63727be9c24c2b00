#include "base/os/fork_safe.h"

#include <mutex>

#include "base/clock.h"
#include "base/os/process.h"
#include "base/os/thread.h"

namespace smalti {
namespace {

std::mutex brief_mutex;

[[maybe_unused]] const bool fork_handlers = on_fork(
    {[] { brief_mutex.lock(); }, [] { brief_mutex.unlock(); }, [] { brief_mutex.unlock(); }});

std::atomic<int> delays{0};
std::atomic<int> forks{0};

void wait_for_delays() {
  constexpr double kPatienceSeconds = 10;
  ++forks;
  for (const double end = now() + kPatienceSeconds; delays > 0 && now() < end;) nap(100);
}

}  // namespace

BriefLock::BriefLock() { brief_mutex.lock(); }

BriefLock::~BriefLock() { brief_mutex.unlock(); }

void ForkSafeMutex::lock() {
  const auto process = static_cast<uint32_t>(process_id());
  while (holder_process_.exchange(process) == process) sleep_while(holder_process_, process);
}

void ForkSafeMutex::unlock() {
  holder_process_.store(0);
  wake_all(holder_process_);
}

ForkDelay::ForkDelay() {
  [[maybe_unused]] static const bool handlers =
      on_fork({wait_for_delays, [] { --forks; }, [] { forks = delays = 0; }});
  for (++delays; forks > 0; ++delays) {
    --delays;
    nap(100);
  }
}

ForkDelay::~ForkDelay() { --delays; }

}  // namespace smalti
