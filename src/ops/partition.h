// Cutting the output of a batch of matrix products into pieces for threads.
#pragma once

#include <algorithm>

#include "base/arithmetic.h"
#include "kernels/panels.h"

namespace smalti::ops {

class Partition {
 public:
  struct Piece {
    Range batch;
    Range rows;
    Range panels;
  };

  /// A piece gets at least `least_rows`, unless the threads would go idle.
  Partition(int threads, int64_t batch, int64_t rows, const kernels::Panels& layout,
            int64_t least_rows = 24)
      : batch_(batch), rows_(rows), panels_(layout.count()) {
    if (threads == 1) return;
    // Extra pieces let a fast thread help a slow one, but each reads its operands again.
    const int64_t wanted = 4 * threads;
    batch_parts_ = std::min(batch, wanted);
    for (int64_t factor = ceil_div(threads, batch_parts_); count() < wanted; factor = 2) {
      const bool needed = count() < threads;
      const int64_t piece_rows = rows / row_parts_;
      const int64_t piece_panels = panels_ / panel_parts_;
      const int64_t piece_columns = layout.columns() / panel_parts_;
      const bool rows_allow = piece_rows >= factor * least_rows;
      const bool panels_allow = piece_panels >= factor * (needed ? 1 : 4);
      if (rows_allow && (piece_rows >= piece_columns || !panels_allow)) {
        row_parts_ *= factor;
      } else if (panels_allow) {
        panel_parts_ *= factor;
      } else {
        if (needed) {
          panel_parts_ = std::max<int64_t>(std::min(panels_, factor), 1);
          row_parts_ = std::min(ceil_div(rows, kRowUnit), factor / panel_parts_);
        }
        break;
      }
    }
  }

  int64_t count() const { return batch_parts_ * row_parts_ * panel_parts_; }

  Piece operator[](int64_t index) const {
    // Whichever was cut more varies slowest, so that a thread's pieces share the larger operand.
    const int64_t within = index % (row_parts_ * panel_parts_);
    const bool by_rows = row_parts_ >= panel_parts_;
    const int64_t row_part = by_rows ? within / panel_parts_ : within % row_parts_;
    const int64_t panel_part = by_rows ? within % panel_parts_ : within / row_parts_;
    const int64_t unit = rows_ >= 8 * kRowUnit * row_parts_ ? kRowUnit : 1;
    const Range units = share(ceil_div(rows_, unit), row_parts_, row_part);
    return {share(batch_, batch_parts_, index / (row_parts_ * panel_parts_)),
            {units.begin * unit, std::min(units.end * unit, rows_)},
            share(panels_, panel_parts_, panel_part)};
  }

 private:
  static constexpr int64_t kRowUnit = 6;  // a register tile

  int64_t batch_;
  int64_t rows_;
  int64_t panels_;
  int64_t batch_parts_ = 1;
  int64_t row_parts_ = 1;
  int64_t panel_parts_ = 1;
};

}  // namespace smalti::ops
