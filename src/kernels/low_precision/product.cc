#include "kernels/low_precision/product.h"

#include <bit>
#include <memory>

#include "base/os/memory.h"
#include "kernels/low_precision/amx.h"
#include "kernels/low_precision/finishing.h"
#include "kernels/low_precision/packing.h"
#include "kernels/low_precision/spills.h"
#include "kernels/low_precision/staging.h"

namespace smalti::kernels {
namespace {

/// Floats in a tile's sums. There are two such, so that one is finished while the next is computed.
int64_t sums_size(const Tile& tile) { return tile.most_rows * kMostTileVectors * lanes(); }

/// An odd number of lines spreads a tile's rows over the cache's sets.
int64_t staged_stride(int64_t bytes) {
  return round_up(bytes + kStagingSlack - 1, kCacheLine) | kCacheLine;
}

/// Has a call read from `row` on, of a matrix with `rows` rows.
void aim(TileCall& call, const LeftMatrix& a, int64_t rows, int64_t row) {
  call.a = a.gathered == nullptr ? a.plain.row(row) : nullptr;
  call.gathered = a.gathered == nullptr ? nullptr : a.gathered + row;
  call.stride = a.gathered == nullptr ? a.plain.stride * a.plain.size : rows;
  call.offset = a.offset * a.plain.size;
  call.parts = a.runs;
}

}  // namespace

Shifts::Shifts(const Window& window) : width(window.x.output) {
  const auto& [y, x] = window;
  const int64_t reach = (x.kernel - 1) * x.dilation;
  pitch = std::max({x.input + x.pad_before, width, width + reach - x.pad_before});
  halo = (y.kernel - 1) * y.dilation * pitch + reach;
}

LowPrecisionGemm::LowPrecisionGemm(const Panels& layout, const Quantization& quantization,
                                   const Tile* tile)
    : layout_(layout),
      quantization_(quantization),
      tile_(tile != nullptr ? tile : fastest_tile(quantization.weights, quantization.input)),
      row_bytes_(round_up(layout.depth() * tile_->bytes(), tile_->step)),
      staged_depth_(layout.depth()),
      stride_(staged_stride(staged_depth_ * tile_->bytes())) {
  // Each block streams all of B. While that stays in L2, short ones write C nearly in order.
  const int64_t bytes = row_bytes_ * layout.columns();
  if (!tile_->is_amx()) {
    block_ = bytes <= 128 << 10 ? 48 : std::clamp<int64_t>((224 << 10) / row_bytes_, 64, 288);
  } else {
    const bool is_small = bytes <= 256 << 10;
    block_ = is_small ? 32 : std::clamp<int64_t>((704 << 10) / row_bytes_, 128, 512);
    group_ = is_small ? layout.count() : ceil_div(96 << 10, row_bytes_ * layout.width_of(0));
  }
  block_ = round_up(block_, tile_->most_rows);
}

void LowPrecisionGemm::try_shifts(const Window& window) {
  const auto& [y, x] = window;
  const int64_t channels = layout_.depth() / window.taps();
  const int64_t bytes = channels * tile_->bytes();
  if (!tile_->is_amx() || quantization_.is_by_row() || bytes % tile_->step != 0 || y.stride > 1 ||
      x.stride > 1 || x.pad_before < 0)
    return;
  const Shifts shifts(window);
  const int64_t block = std::clamp<int64_t>((512 << 10) / bytes, 128, 448);
  if (3 * shifts.pitch > 4 * shifts.width || 2 * (block + shifts.halo) > block * window.taps())
    return;
  shifts_ = shifts;
  block_ = block;
  staged_depth_ = channels;
  stride_ = staged_stride(bytes);
  taps_.resize(window.taps());
  for (int64_t tap = 0; tap < window.taps(); ++tap)
    taps_[tap] =
        (tap / x.kernel * y.dilation * shifts.pitch + tap % x.kernel * x.dilation) * stride_;
}

int64_t LowPrecisionGemm::staged_rows() const {
  return shifts_ ? round_up(shifts_->span(shifts_->width - 1, block_), tile_->rows) + shifts_->halo
                 : block_;
}

double LowPrecisionGemm::cost(int64_t rows, int64_t runs) const {
  constexpr int64_t kDeepest = 1 << 15;  // with which sums stay within 32 bits
  if (layout_.depth() > kDeepest && !quantization_.is_bfloat16()) return kInfinity;
  const int64_t height = rows == 1 && !tile_->is_amx() ? 1 : tile_->rows;
  const int64_t computed = round_up(shifts_ ? shifts_->span(0, rows) : rows, height);
  const int64_t staged = shifts_ ? computed + ceil_div(rows, block_) * shifts_->halo : rows;
  if (shifts_) runs = 1;
  // In multiply-adds of whole vectors.
  const double to_round = quantization_.is_by_row() ? 1.2 * staged_depth_ + 16 * runs + 30
                          : quantization_.is_by_image && can_read_in_place(runs)
                              ? 2 * runs
                              : 0.4 * staged_depth_ + 12 * runs;
  // Centred levels spill sooner, and the search for spills then takes several times as long.
  const double to_centre =
      tile_->levels == Levels::kCentred ? 0.5 * staged_depth_ + 0.6 * layout_.padded_columns() : 0;
  const double to_spill = tile_->spills() ? 0.5 * staged_depth_ + to_centre : 0;
  return static_cast<double>(row_bytes_ * layout_.padded_columns() * computed) / tile_->bytes() /
             tile_->speed +
         8 * (to_round + to_spill) * staged + cost_to_finish(layout_) * rows;
}

void LowPrecisionGemm::pack(FunctionRef<void(int64_t, float*)> fill, const float* scale,
                            Range panels, float* packed, int64_t taps) const {
  const int64_t vector = lanes();
  const int64_t rows = row_bytes_ / 4;
  const Memory floats(layout_.depth() * kMostTileVectors * vector * sizeof(float));
  for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
    const Range columns = layout_.columns_of(panel);
    const Rows<float> filled = {floats.data<float>(), layout_.width_of(panel)};
    const Rows<float> header = {packed + offset_of(panel), filled.stride};
    fill(panel, filled.data);
    for (int64_t j = 0; j < filled.stride; j += vector) {
      const PackedVector to = {
          header.from(0, j),
          tile_->is_amx() ? Rows<float>{header.row(2) + j * rows, vector} : header.from(2, j),
          rows};
      if (quantization_.is_bfloat16()) {
        pack_bfloat16(filled.from(0, j), layout_.depth(), to);
      } else {
        round_weights(filled.from(0, j), layout_.depth(), layout_.depth() / taps, quantization_,
                      to.header.data);
        pack_whole(filled.from(0, j), layout_.depth(), *tile_, to);
      }
    }
    for (int64_t j = 0; scale != nullptr && j < columns.size(); ++j)
      header.data[j] *= scale[columns.begin + j];
  }
}

size_t LowPrecisionGemm::scratch_bytes() const {
  return kCacheLine + 2 * sums_size(*tile_) * sizeof(float) + staged_rows() * stride_ +
         2 * block_ * sizeof(Grid) + Spills(*tile_, block_, staged_depth_).scratch_bytes();
}

bool LowPrecisionGemm::can_read_in_place(int64_t runs) const {
  const int64_t size = quantization_.is_bfloat16() ? 2 : 1;
  return size == tile_->bytes() && tile_->levels == Levels::kPlain && !tile_->is_amx() &&
         layout_.depth() / runs * size % tile_->step == 0;
}

int64_t LowPrecisionGemm::rows_in_place(const Gemm& product) const {
  if (product.a.plain.size != tile_->bytes() || !can_read_in_place(product.a.runs)) return 0;
  // The last call may compute more rows than there are.
  return product.rows - (product.rows % tile_->rows == 0 ? 0 : product.rows % tile_->most_rows);
}

void LowPrecisionGemm::run(const Gemm& product, void* scratch, int64_t x) const {
  const Tile& tile = *tile_;
  size_t room = kCacheLine;
  float* sums = static_cast<float*>(std::align(kCacheLine, 0, scratch, room));
  float* earlier_sums = sums + sums_size(tile);
  const Rows<std::byte> staged = {reinterpret_cast<std::byte*>(earlier_sums + sums_size(tile)),
                                  stride_};
  auto* grids = reinterpret_cast<Grid*>(staged.row(staged_rows()));
  Grid* earlier_grids = grids + block_;
  void* const spilled = earlier_grids + block_;
  const Spills spills(tile, block_, staged_depth_);
  const int lane_bits = std::countr_zero(static_cast<uint64_t>(lanes()));
  const auto weights_of = [&](int64_t panel) { return product.packed_b + offset_of(panel); };

  Quantization quantization = quantization_;
  if (quantization.is_by_image) quantization.input = product.a.grid;

  const TileScope scope(tile);
  const int64_t width = shifts_ ? shifts_->width : INT64_MAX;
  Finisher finisher(product, quantization, tile, width, shifts_ ? shifts_->pitch : INT64_MAX);
  TileCall call = {.taps = taps_, .row_bytes = row_bytes_, .earlier = &finisher};
  const int64_t in_place = rows_in_place(product);
  const auto run_group = [&](Range rows, Range panels) {
    for (int64_t row = rows.begin; row < rows.end; row += tile.most_rows) {
      row < in_place ? aim(call, product.a, product.rows, row)
                     : aim(call, {{staged.data, stride_, 1}}, 0, row - rows.begin);
      call.rows = std::min(tile.most_rows, rows.end - row);
      const int64_t in_line = shifts_ ? (x + row) % shifts_->pitch : 0;
      const int64_t row_of_c =
          shifts_ ? (x + row) / shifts_->pitch * width + std::min(in_line, width) - x : row;
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        const Range columns = layout_.columns_of(panel);
        const int64_t vectors = layout_.width_of(panel) >> lane_bits;
        const float* header = weights_of(panel);
        call.b = reinterpret_cast<const std::byte*>(header + 2 * layout_.width_of(panel));
        call.sums = sums;
        finisher.expect(row_of_c, columns.begin);
        tile.spills() ? spills.run(call, row - rows.begin, vectors, spilled)
                      : tile.run[vectors - 1](call);
        finisher.next(vectors, in_line) = {sums,          header,    grids + row - rows.begin,
                                           row_of_c,      call.rows, columns.begin,
                                           columns.size()};
        std::swap(sums, earlier_sums);
      }
    }
  };

  const int64_t all_rows = shifts_ ? shifts_->span(x, product.rows) : product.rows;
  const int64_t step = round_up(ceil_div(all_rows, ceil_div(product.rows, block_)), tile.most_rows);
  const Range all = product.panels;
  // Once the first rows have brought a small B into L2, it is A that comes from afar.
  const bool streams_a = !tile.is_amx() && product.a.gathered == nullptr &&
                         product.a.plain.stride == layout_.depth() && packed_size() <= 160 << 10;
  for (int64_t first = 0; first < all_rows; first += step) {
    const Range rows = {first, std::min(first + step, all_rows)};
    std::swap(grids, earlier_grids);
    const Range copied = {std::max(first, in_place), rows.end + (shifts_ ? shifts_->halo : 0)};
    if (copied.size() > 0) {
      stage_rows({product.a, product.rows, copied, staged_depth_}, quantization.input, tile,
                 staged.from(copied.begin - first, 0), grids);
    }
    if (tile.spills()) spills.take(staged, rows.size(), quantization.input, grids, spilled);
    // AMX takes a step for two vectors of 32 rows, and others for a panel.
    const int64_t passes = ceil_div(rows.size(), tile.is_amx() ? tile.most_rows : tile.rows);
    const int64_t step_bytes = tile.step * (tile.is_amx() ? 32 : layout_.width_of(0));
    for (int64_t panel = all.begin; panel < all.end; panel += group_) {
      const Range panels = {panel, std::min(panel + group_, all.end)};
      // The next layer's weights are likely to lie after these.
      const float* next =
          weights_of(panels.end - 1) + layout_.width_of(panels.end - 1) * panel_depth();
      if (panels.end == all.end && rows.end < all_rows) next = weights_of(all.begin);
      if (panels.end == all.end && rows.end == all_rows && product.next_b != nullptr)
        next = product.next_b;
      call.ahead = reinterpret_cast<const std::byte*>(next);
      const bool is_at_hand = next == weights_of(panel) || packed_size() <= 8 << 10;
      call.ahead_step = is_at_hand ? 0 : std::min<int64_t>(ceil_div(step_bytes, passes), 1024);
      if (streams_a && first > 0 && rows.end < all_rows) {
        const int64_t a_bytes = product.a.plain.stride * product.a.plain.size;
        const int64_t share = rows.size() * a_bytes / all.size();
        call.ahead = product.a.plain.row(rows.end) + (panel - all.begin) * share;
        call.ahead_step = std::min<int64_t>(share * tile.step / (passes * row_bytes_), kCacheLine);
      }
      run_group(rows, panels);
    }
  }
  finisher.finish();
}

}  // namespace smalti::kernels
