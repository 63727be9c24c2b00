#include "base/os/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

namespace smalti {
namespace {

std::atomic<int> noted_signal{0};

void note(int number) {
  noted_signal = number;
  std::signal(number, SIG_DFL);
}

auto start_noting(int number) {
  const auto saved = std::signal(number, note);
  if (saved == SIG_IGN) std::signal(number, SIG_IGN);  // a background job stays deaf
  return saved;
}

}  // namespace

bool prints_to_terminal() { return isatty(STDOUT_FILENO) != 0; }

int terminal_width() {
  if (isatty(STDERR_FILENO) == 0) return 0;
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

InterruptScope::InterruptScope()
    : saved_interrupt_(start_noting(SIGINT)), saved_terminate_(start_noting(SIGTERM)) {}

InterruptScope::~InterruptScope() {
  std::signal(SIGINT, saved_interrupt_);
  std::signal(SIGTERM, saved_terminate_);
}

bool InterruptScope::interrupted() const { return noted_signal != 0; }

void resend_interrupt() {
  if (const int number = noted_signal.exchange(0)) std::raise(number);
}

void set_command_signals() {
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_DFL);
}

}  // namespace smalti
