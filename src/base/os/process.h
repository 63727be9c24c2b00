#pragma once

namespace smalti {

/// Tells a child process from the parent whose memory it copied.
int process_id();

/// Functions to run around each fork, where there is such a thing. Any may be null.
struct ForkHandlers {
  void (*before)();
  void (*in_parent)();
  void (*in_child)();
};
/// Returns true, so that a static's initialiser can call it.
bool on_fork(ForkHandlers handlers);

/// Has `exit` leave static objects alone, for threads that still use them.
void exit_without_destructors();

}  // namespace smalti
