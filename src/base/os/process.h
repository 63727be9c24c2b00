#pragma once

#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace smalti {

/// Tells a child process from the parent whose memory it copied.
inline int process_id() { return getpid(); }

/// Has `exit` leave static objects alone, for threads that still use them.
inline void exit_without_destructors() {
  const auto leave = [](int status, void* /*unused*/) {
    std::fflush(nullptr);
    std::_Exit(status);
  };
  on_exit(leave, nullptr);  // the last handler to be registered runs first
}

}  // namespace smalti
