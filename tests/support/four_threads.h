// Included by one file of a test program, to give its pool four threads on any machine.
#pragma once

#include <cstdlib>

namespace smalti {

[[maybe_unused]] static const int kFourThreads = putenv(const_cast<char*>("SMALTI_THREADS=4"));

}  // namespace smalti
