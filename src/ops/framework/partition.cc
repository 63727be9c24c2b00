#include "ops/framework/partition.h"

#include <algorithm>

namespace smalti::ops {
Partition::Partition(int threads, int64_t batch, int64_t rows, const kernels::Panels& layout,
                     const std::optional<kernels::LowPrecisionGemm>& low_precision,
                     bool stages_rows)
    : batch_(batch),
      rows_(rows),
      panels_(layout.count()),
      tile_rows_(low_precision ? low_precision->tile().rows : 6) {
  if (threads == 1) return;
  // Extra pieces let a fast thread help a slow one, but each reads its operands again.
  constexpr int64_t kLeastOutputs = 48 * 64;
  const auto speed = static_cast<int64_t>(low_precision ? low_precision->tile().speed : 1);
  const bool spills = low_precision && low_precision->tile().spills();
  const int64_t each =
      std::clamp<int64_t>(batch * rows * layout.columns() / kLeastOutputs / threads, 1,
                          speed > 4 || stages_rows ? 1
                          : speed > 2 || spills    ? 2
                                                   : 4);
  const int64_t wanted = threads * each;
  batch_parts_ = std::min(batch, wanted);
  const int64_t per_matrix = ceil_div(wanted, batch_parts_);

  // Costs are in multiply-adds for each unit of depth. Rows of A that a thread did not make come
  // from another core's cache, and each piece stages them or looks for their spills anew.
  const int64_t to_fetch_of_a = stages_rows || spills ? 30 : 6;
  // VNNI's tiles fetch their few bytes of weights ahead.
  const int64_t to_fetch_of_b = speed == 4 ? 1 : 4;
  int64_t least = INT64_MAX;
  for (int64_t across = 1; across <= std::min(panels_, per_matrix); ++across) {
    const int64_t down = std::min(ceil_div(per_matrix, across), ceil_div(rows, tile_rows_));
    const int64_t height = ceil_div(rows, down);
    const int64_t width = ceil_div(panels_, across) * layout.width_of(0);
    const int64_t cost =
        ceil_div(batch_parts_ * down * across, threads) *
        (height * width + speed * (to_fetch_of_a * height + to_fetch_of_b * width));
    if (cost >= least) continue;
    least = cost;
    row_parts_ = down;
    panel_parts_ = across;
  }
}

Partition::Piece Partition::operator[](int64_t index) const {
  // Whichever was cut more varies slowest, so that a thread's pieces share the larger operand.
  const int64_t within = index % (row_parts_ * panel_parts_);
  const bool by_rows = row_parts_ >= panel_parts_;
  const int64_t row_part = by_rows ? within / panel_parts_ : within % row_parts_;
  const int64_t panel_part = by_rows ? within % panel_parts_ : within / row_parts_;
  const int64_t unit = rows_ >= 48 * row_parts_ ? tile_rows_ : 1;
  const Range units = share(ceil_div(rows_, unit), row_parts_, row_part);
  return {share(batch_, batch_parts_, index / (row_parts_ * panel_parts_)),
          {units.begin * unit, std::min(units.end * unit, rows_)},
          share(panels_, panel_parts_, panel_part)};
}

}  // namespace smalti::ops
