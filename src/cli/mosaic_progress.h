#pragma once

#include <optional>

#include "cli/progress_bar.h"
#include "smalti/mosaic.h"

namespace smalti::cli {

/// A new bar for each stage of a mosaic.
class MosaicProgress {
 public:
  explicit MosaicProgress(bool wanted = true) : wanted_(wanted) {}

  void update(const mosaic::Progress& progress) {
    if (!bar_ || progress.unit != last_.unit || progress.done < last_.done) {
      bar_.emplace(wanted_, progress.unit);
    }
    last_ = progress;
    bar_->update({.rows = progress.done, .total = progress.total});
  }

  void erase() { bar_.reset(); }

 private:
  bool wanted_;
  mosaic::Progress last_;
  std::optional<ProgressBar> bar_;
};

}  // namespace smalti::cli
