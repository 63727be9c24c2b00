#include "base/fork_safe.h"

#include <pthread.h>
#include <unistd.h>

#include <mutex>

#include "base/futex.h"

namespace smalti {
namespace {

std::mutex brief_mutex;

[[maybe_unused]] const int fork_handlers = pthread_atfork(
    [] { brief_mutex.lock(); }, [] { brief_mutex.unlock(); }, [] { brief_mutex.unlock(); });

}  // namespace

BriefLock::BriefLock() { brief_mutex.lock(); }

BriefLock::~BriefLock() { brief_mutex.unlock(); }

void Turnstile::lock() {
  const auto process = static_cast<uint32_t>(getpid());
  while (holder_process_.exchange(process) == process) sleep_while(holder_process_, process);
}

void Turnstile::unlock() {
  holder_process_.store(0);
  wake_all(holder_process_);
}

}  // namespace smalti
