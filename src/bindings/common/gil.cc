#include "bindings/common/gil.h"

#include <atomic>
#include <chrono>
#include <thread>

#include "base/interruption.h"
#include "base/os/process.h"
#include "threads/pool.h"

namespace smalti::bindings {
namespace {

std::atomic<int> threads_without_gil{0};

}  // namespace

// Inlined into a destructor, it would lose its clean-up.
[[gnu::noinline]] void enter_python(FunctionRef<void()> calls) {
  struct Guard {
    int exceptions = std::uncaught_exceptions();
    bool has_returned = false;

    ~Guard() {
      while (!has_returned && std::uncaught_exceptions() == exceptions) {
        std::this_thread::sleep_for(std::chrono::hours(1));
      }
    }
  } guard;
  calls();
  guard.has_returned = true;
}

WithoutGil::WithoutGil() {
  ++threads_without_gil;
  state_ = PyEval_SaveThread();
}

WithoutGil::~WithoutGil() {
  enter_python([&] { PyEval_RestoreThread(state_); });
  --threads_without_gil;
}

void with_gil(FunctionRef<void()> work) {
  if (Py_IsInitialized() == 0) return;
  PyGILState_STATE state = PyGILState_UNLOCKED;
  enter_python([&] { state = PyGILState_Ensure(); });
  std::exception_ptr error;
  try {
    work();
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  PyGILState_Release(state);
  if (error) std::rethrow_exception(error);
}

void check_signals() {
  with_gil([] {
    if (PyErr_CheckSignals() != 0) nanobind::raise_python_error();
  });
}

void interruptibly(FunctionRef<void()> work) {
  std::exception_ptr raised;
  try {
    const WithoutGil unlocked;
    const Interruption interruption([&] {
      try {
        check_signals();
      } catch (const nanobind::python_error&) {
        raised = std::current_exception();
      }
      return raised != nullptr;
    });
    work();
  } catch (...) {
    if (!raised) throw;
  }
  if (raised) std::rethrow_exception(raised);
}

void guard_exit() {
  nanobind::set_leak_warnings(false);  // a daemon thread holds its objects to the end
  Py_AtExit([] {
    if (threads_without_gil > 0 || !threads::wait_for_tasks(0.1)) exit_without_destructors();
  });
}

}  // namespace smalti::bindings
