// Python ends a daemon thread that asks for the GIL during shutdown by unwinding its stack, which
// C++ frames do not survive. Such a thread is put to sleep instead, as Python 3.14 itself does.
#pragma once

#include <nanobind/nanobind.h>

#include "base/function_ref.h"

namespace smalti::bindings {

/// For calls that may take the GIL.
void enter_python(FunctionRef<void()> calls);

class WithoutGil {
 public:
  WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_;
};

using Unlocked = nanobind::call_guard<WithoutGil>;

/// For a thread that has let the GIL go.
void with_gil(FunctionRef<void()> work);

/// Runs Python's signal handlers, so that Ctrl-C raises KeyboardInterrupt through the caller.
void check_signals();

/// Does work that reports no progress without the GIL, and so that Ctrl-C is heard.
void interruptibly(FunctionRef<void()> work);

/// Each module calls it once. If its work is still under way when the interpreter has ended, the
/// process leaves without destroying what that work uses.
void guard_exit();

}  // namespace smalti::bindings
