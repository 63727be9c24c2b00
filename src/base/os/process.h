#pragma once

#include <unistd.h>

namespace smalti {

/// Tells a child process from the parent whose memory it copied.
inline int process_id() { return getpid(); }

}  // namespace smalti
