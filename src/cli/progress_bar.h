#pragma once

#include "base/clock.h"
#include "base/os/terminal.h"
#include "smalti/predict.h"

namespace smalti::cli {

/// A line on standard error that is redrawn in place, and erased at the end of the scope. Where
/// that is a log and no terminal, a plain line comes now and then.
class ProgressBar {
 public:
  explicit ProgressBar(bool wanted = true, std::string_view unit = "rows")
      : shown_(wanted), unit_(unit) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void update(const Progress& progress);

 private:
  bool shown_;
  bool is_log_ = terminal_width() == 0;
  std::string_view unit_;
  double start_ = now();
  double drawn_at_ = 0;
};

}  // namespace smalti::cli
