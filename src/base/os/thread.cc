#include "base/os/thread.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <csignal>

namespace smalti {

int thread_id() { return gettid(); }

void become_background_thread(const char* name) {
  pthread_setname_np(pthread_self(), name);
  cpu_set_t allowed;
  if (sched_getaffinity(getpid(), sizeof allowed, &allowed) == 0) {
    sched_setaffinity(0, sizeof allowed, &allowed);
  }
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGCHLD}) sigaddset(&blocked, signal);
  pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
}

void on_fork_in_child(void (*function)()) { pthread_atfork(nullptr, nullptr, function); }

}  // namespace smalti
