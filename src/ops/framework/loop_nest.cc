#include "ops/framework/loop_nest.h"

#include <algorithm>

namespace smalti::ops {
namespace {

constexpr int64_t kTransposedRows = 16;

}  // namespace

std::vector<LoopNest::Axis> LoopNest::joined_axes(std::span<const View> views) {
  std::vector<Axis> axes;
  const View& output = views[0];
  const AxisOrder order = output.order();
  for (auto index = order.rbegin(); index != order.rend(); ++index) {
    Axis axis = {output.shape[*index]};
    if (axis.size == 1) continue;
    bool joins = !axes.empty();
    for (size_t i = 0; i < views.size(); ++i) {
      axis.strides[i] = views[i].strides[*index];
      joins = joins && axis.strides[i] == axes.back().strides[i] * axes.back().size;
    }
    if (joins) {
      axes.back().size *= axis.size;
    } else {
      axes.push_back(axis);
    }
  }
  return axes;
}

LoopNest::LoopNest(std::initializer_list<View> views)
    : operands_(views.size()), outer_(joined_axes(views)) {
  const auto take = [&](auto axis) {
    if (axis == outer_.end()) return Axis{};
    const Axis taken = *axis;
    outer_.erase(axis);
    return taken;
  };
  columns_ = take(outer_.begin());
  // If the first input is contiguous along another axis, tiles span both: a transpose.
  const auto contiguous = std::find_if(outer_.begin(), outer_.end(),
                                       [](const Axis& axis) { return axis.strides[1] == 1; });
  const bool transposes = columns_.strides[1] > 1 && contiguous != outer_.end();
  auto along = transposes ? contiguous : outer_.begin();
  // Finding a tile takes as long as copying a few dozen elements.
  if (along != outer_.end() && along->size * columns_.size < 32)
    along = std::ranges::max_element(outer_, {}, &Axis::size);
  rows_ = take(along);
  tile_columns_ = std::min(columns_.size, kTileElements / (transposes ? kTransposedRows : 1));
  tile_rows_ = kTileElements / tile_columns_;
  if (transposes) tile_rows_ = round_up(tile_rows_, kTransposedRows);
}

void LoopNest::run(const Call& call, FunctionRef<void(const Tile&)> body) const {
  const int64_t across = ceil_div(columns_.size, tile_columns_);
  const int64_t down = ceil_div(rows_.size, tile_rows_);
  int64_t tiles = across * down;
  for (const Axis& axis : outer_) tiles *= axis.size;

  Tile origin;
  std::array<int64_t, kMaxOperands> element_sizes{};
  for (size_t i = 0; i < operands_; ++i) {
    origin.first[i] = call.at<std::byte>(i);
    element_sizes[i] = static_cast<int64_t>(size_of(call.operands[i].dtype));
  }
  call.split(tiles, [&](Range range) {
    for (int64_t index = range.begin; index < range.end; ++index) {
      Tile tile = origin;
      int64_t rest = index;
      const auto advance = [&](const Axis& axis, int64_t count, int64_t step) {
        if (count == 1) return std::min(step, axis.size);
        const int64_t position = rest % count * step;
        rest /= count;
        for (size_t i = 0; i < operands_; ++i) {
          tile.first[i] += position * axis.strides[i] * element_sizes[i];
        }
        return std::min(step, axis.size - position);
      };
      tile.columns = advance(columns_, across, tile_columns_);
      tile.rows = advance(rows_, down, tile_rows_);
      for (const Axis& axis : outer_) advance(axis, axis.size, 1);
      body(tile);
    }
  });
}

}  // namespace smalti::ops
