#pragma once

namespace smalti {

/// The system's number for the calling thread.
int thread_id();

/// Names the calling thread, and sheds the pinning that it inherited from the one that started it.
/// The process's signals go to other threads from then on.
void become_background_thread(const char* name);

/// The function runs in each child, right after fork.
void on_fork_in_child(void (*function)());

}  // namespace smalti
