// What a command needs of its terminal and its signals.
#pragma once

namespace smalti {

/// The columns of the terminal that shows standard error, or 0 if it goes elsewhere.
int terminal_width();
/// Whether standard output is a terminal.
bool prints_to_terminal();

/// Until the end of the scope, Ctrl-C and SIGTERM are noted instead of ending the process, so that
/// work can stop in good order. A second one ends it at once.
class InterruptScope {
 public:
  InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

  bool interrupted() const;

 private:
  using Handler = void (*)(int);
  Handler saved_interrupt_;
  Handler saved_terminate_;
};

/// Ends the process by the signal that an InterruptScope noted, if any. Only so does a shell know
/// to leave the loop or script that it is in.
void resend_interrupt();

/// Makes a write past the limit on a file's size fail as one to a full disk does, and a write to a
/// closed pipe end the process quietly.
void set_command_signals();

}  // namespace smalti
