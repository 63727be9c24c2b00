#pragma once

#include <atomic>
#include <cstdint>

namespace smalti {

/// The system's number for the calling thread.
int thread_id();

/// Names the calling thread, and sheds the pinning that it inherited from the one that started it.
/// The process's signals go to other threads from then on.
void become_background_thread(const char* name);

/// Sleeps on a word. std::atomic::wait spins first and shares its state among addresses, which
/// does not survive fork.
void sleep_while(std::atomic<uint32_t>& word, uint32_t value);
void wake_all(std::atomic<uint32_t>& word);

/// Leaves the CPU to others for about that long.
void nap(int microseconds);

}  // namespace smalti
