#include "base/os/process.h"

#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace smalti {

int process_id() { return getpid(); }

bool on_fork(ForkHandlers handlers) {
  pthread_atfork(handlers.before, handlers.in_parent, handlers.in_child);
  return true;
}

void exit_without_destructors() {
  const auto leave = [](int status, void* /*unused*/) {
    std::fflush(nullptr);
    std::_Exit(status);
  };
  on_exit(leave, nullptr);  // the last handler to be registered runs first
}

}  // namespace smalti
