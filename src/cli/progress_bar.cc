#include "cli/progress_bar.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/report.h"

namespace smalti::cli {
namespace {

constexpr double kRedrawSeconds = 0.1;
constexpr double kLogSeconds = 30;
constexpr size_t kBarWidth = 24;
constexpr const char* kEraseLine = "\r\x1b[K";

}  // namespace

ProgressBar::~ProgressBar() {
  if (drawn_at_ > 0 && !is_log_) std::fputs(kEraseLine, stderr);
}

void ProgressBar::update(const Progress& progress) {
  const double due =
      is_log_ ? std::max(start_, drawn_at_) + kLogSeconds : drawn_at_ + kRedrawSeconds;
  if (!shown_ || progress.total == 0 || now() < due) return;
  drawn_at_ = now();
  const auto rows = static_cast<double>(progress.rows);
  const auto total = static_cast<double>(progress.total);
  std::string line =
      fmt::format("[{:<{}}] {}/{}", std::string(static_cast<size_t>(kBarWidth * rows / total), '#'),
                  kBarWidth, progress.rows, progress.total);
  if (progress.rows > progress.resumed) {
    const double rate = (rows - static_cast<double>(progress.resumed)) / (drawn_at_ - start_);
    line += fmt::format("  {:.0f} {}/s  {} left", rate, unit_, duration((total - rows) / rate));
  }
  if (progress.failed > 0) line += fmt::format("  {} failed", progress.failed);
  if (is_log_) return fmt::print(stderr, "{}\n", line);
  // A line that wrapped could not be redrawn.
  line.resize(std::min(line.size(), static_cast<size_t>(std::max(terminal_width() - 1, 0))));
  std::fputs((kEraseLine + line).c_str(), stderr);
}

}  // namespace smalti::cli
