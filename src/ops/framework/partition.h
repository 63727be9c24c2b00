// Cutting the output of a batch of matrix products into pieces for threads.
#pragma once

#include <optional>

#include "base/arithmetic.h"
#include "kernels/low_precision/product.h"

namespace smalti::ops {

class Partition {
 public:
  struct Piece {
    Range batch;
    Range rows;
    Range panels;
  };

  /// If the kernel `stages_rows`, each piece of the same rows does that again.
  Partition(int threads, int64_t batch, int64_t rows, const kernels::Panels& layout,
            const std::optional<kernels::LowPrecisionGemm>& low_precision = {},
            bool stages_rows = false);

  int64_t count() const { return batch_parts_ * row_parts_ * panel_parts_; }
  Piece operator[](int64_t index) const;

 private:
  int64_t batch_;
  int64_t rows_;
  int64_t panels_;
  int64_t tile_rows_;
  int64_t batch_parts_ = 1;
  int64_t row_parts_ = 1;
  int64_t panel_parts_ = 1;
};

}  // namespace smalti::ops
