#include "kernels/integer/integer_gemm.h"

#include "base/os/memory.h"
#include "kernels/integer/levels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/integer_gemm.cc"
#include <hwy/foreach_target.h>

#include "kernels/math-inl.h"

#ifndef SMALTI_KERNELS_INTEGER_STRIP
#define SMALTI_KERNELS_INTEGER_STRIP
namespace smalti::kernels {

/// A block of rows and one panel.
struct IntegerStrip {
  const IntegerTile* tile;
  Rows<const std::byte> levels;
  const Grid* grids;
  int64_t rows;
  const float* panel;
  const float* next_panel;
  int64_t width;
  int64_t columns;
  Quantization quantization;
  Epilogue epilogue;
  Rows<float> c;
};

}  // namespace smalti::kernels
#endif

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kUsualWidth = (kRegisters == 32 ? 4 : 2) * kLanes;

/// The least step with which the weights that meet in 16 bits add up to at most 125 on either side
/// of zero, and so to 128 once they are rounded. It is NaN unless all are finite.
Vec step_for_quads(Rows<const float> weights, int64_t depth) {
  Vec most = splat(1e-35F);
  Vec poison = splat(0);
  for (int64_t first = 0; first < depth; first += first % 4 == 0 ? 2 : 6) {
    Vec sum = splat(0);
    Vec magnitude = splat(0);
    for (const int64_t k : {first, first + 1, first + 4, first + 5}) {
      if (k >= depth) break;
      sum += load(weights.row(k));
      magnitude += hn::Abs(load(weights.row(k)));
    }
    most = hn::Max(most, magnitude + hn::Abs(sum));
    poison = hn::MulAdd(magnitude, splat(0), poison);
  }
  return most / splat(2 * 125) + poison;
}

void pack_vector(Rows<const float> weights, int64_t depth, bool rounds, int64_t bytes,
                 Rows<float> packed, int64_t packed_rows) {
  const Vec step = rounds ? step_for_quads(weights, depth) : splat(1);
  const Vec inverse = splat(1) / step;
  const int bits = static_cast<int>(8 * bytes);
  Ints total = hn::Zero(kInts);
  // Rounding leans against the errors so far. They then nearly cancel where inputs share a sign, as
  // after a ReLU, which halves ResNet's error.
  Vec error = splat(0);
  Vec lean = splat(0);
  for (int64_t row = 2, k = 0; row < packed_rows; ++row) {
    Ints lanes = hn::Zero(kInts);
    if (k % 4 == 0) lean = clamp(error * splat(0.1F), splat(-0.24F), splat(0.24F));
    for (int shift = 0; shift < 32 && k < depth; shift += bits, ++k) {
      const Vec exact = load(weights.row(k)) * inverse;
      const Vec rounded = hn::Round(exact + lean);
      const Ints whole = hn::ConvertTo(kInts, rounded);
      error += exact - rounded;
      total += whole;
      lanes |= hn::ShiftLeftSame(whole & hn::Set(kInts, (1 << bits) - 1), shift);
    }
    store(hn::BitCast(kFloats, lanes), packed.row(row));
  }
  store(step, packed.row(0));
  store(hn::BitCast(kFloats, total), packed.row(1));
}

/// With kIsWhole, the panel has the usual width, and lies all within C.
template <bool kByRow, bool kIsWhole>
void run_strip_of(const IntegerStrip& given) {
  const IntegerStrip strip = given;
  const int64_t tile_rows = strip.tile->rows;
  const int64_t width = kIsWhole ? kUsualWidth : strip.width;
  const int offset = strip.tile->is_signed ? 128 : 0;
  const Activation& activation = strip.epilogue.activation;
  const bool finishes = activation.only_rounds() || activation.is_clip();
  const Vec low = splat(finishes ? activation.low() : -kInfinity);
  const Vec high = splat(finishes ? activation.high() : kInfinity);
  const bool clips = finishes && activation.is_clip();
  const Grid grid = finishes ? activation.after : activation.before;
  const Rounding round_sums(strip.quantization.sums);
  const Rounding round_result(grid);

  // What a sum is multiplied by, and what it would be for a row of zeros.
  constexpr int64_t kWidest = kMostTileVectors * kLanes;
  HWY_ALIGN float steps[kWidest];
  HWY_ALIGN int32_t totals[kWidest];
  HWY_ALIGN float bias[kWidest];
  const Grid shared = kByRow ? Grid{1, 1.0F + offset} : strip.quantization.input;
  for (int64_t j = 0; j < width; j += kLanes) {
    store(load(strip.panel + j) * splat(shared.step), steps + j);
    hn::Store(hn::BitCast(kInts, load(strip.panel + width + j)) *
                  hn::Set(kInts, static_cast<int>(shared.zero) - offset),
              kInts, totals + j);
    store(strip.epilogue.bias ? load_first(strip.epilogue.bias + j, strip.columns - j) : splat(0),
          bias + j);
  }

  HWY_ALIGN int32_t sums[kMostTileRows * kWidest];
  const auto run = strip.tile->run[width / kLanes - 1];
  const int64_t tiles = ceil_div(strip.rows, tile_rows);
  TileCall call = {nullptr,
                   strip.levels.stride,
                   strip.panel + 2 * width,
                   sums,
                   reinterpret_cast<const char*>(strip.next_panel),
                   ceil_div(width * kTileStep, tiles)};
  for (int64_t first = 0; first < strip.rows; first += tile_rows) {
    const int64_t end = std::min(first + tile_rows, strip.rows);
    const Rows<const float> residual = strip.epilogue.residual;
    // A panel's part of a row is too short for the hardware to see a stream in it.
    for (int64_t row = first; row < end; ++row) {
      for (int64_t j = 0; j < width; j += 16) {
        __builtin_prefetch(strip.c.row(row) + j, 1);
        if (residual.data != nullptr) __builtin_prefetch(residual.row(row) + j);
      }
    }
    call.a = strip.levels.row(first);
    run(call);
    call.ahead += call.ahead_step * (call.row_bytes / kTileStep);

    const int32_t* sum = sums;
    for (int64_t row = first; row < end; ++row, sum += width) {
      const Vec row_step = splat(strip.grids[row].step);
      const Ints row_zero = hn::Set(kInts, static_cast<int>(strip.grids[row].zero) - offset);
      _Pragma("GCC unroll 4") for (int64_t j = 0; j < width; j += kLanes) {
        const int64_t count = kIsWhole ? kLanes : strip.columns - j;
        const Ints total = hn::Load(kInts, totals + j);
        const Ints centred = hn::Load(kInts, sum + j) - (kByRow ? total * row_zero : total);
        Vec y = hn::MulAdd(hn::ConvertTo(kFloats, centred),
                           kByRow ? load(steps + j) * row_step : load(steps + j), load(bias + j));
        if (residual.data != nullptr) {
          if (strip.quantization.sums) y = round_sums(y);
          y += load_first(residual.row(row) + j, count);
        }
        if (clips) y = clamp(y, low, high);
        store_first(grid ? round_result(y) : y, strip.c.row(row) + j, count);
      }
    }
  }
  Activation rest = activation;
  rest.before = {};
  if (!finishes) activate(rest, strip.c, strip.c, strip.rows, strip.columns);
}

void run_integer_strip(const IntegerStrip& strip) {
  const bool is_whole = strip.columns == kUsualWidth;
  if (strip.quantization.input)
    return is_whole ? run_strip_of<false, true>(strip) : run_strip_of<false, false>(strip);
  return is_whole ? run_strip_of<true, true>(strip) : run_strip_of<true, false>(strip);
}

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

double IntegerGemm::cost(const Panels& layout, const Quantization& quantization, int64_t rows,
                         int64_t runs) {
  constexpr int64_t kDeepest = 1 << 15;  // with which sums stay within 32 bits
  const IntegerTile* tile = fastest_tile(quantization.weights);
  if (tile == nullptr || layout.depth() > kDeepest || layout.size() == 0) return kInfinity;
  // In multiply-adds of whole vectors.
  const double to_round =
      quantization.input ? 0.4 * layout.depth() + 12 * runs : 0.6 * layout.depth() + 16 * runs + 30;
  const double to_finish = 1.2 * layout.padded_columns();
  const double depth = round_up(layout.depth(), kTileStep / tile->bytes);
  return depth * layout.padded_columns() * round_up(rows, tile->rows) / tile->speed +
         (to_round + to_finish) * 8 * rows;
}

IntegerGemm::IntegerGemm(const Panels& layout, const Quantization& quantization,
                         const IntegerTile* tile)
    : layout_(layout),
      quantization_(quantization),
      tile_(tile != nullptr ? tile : fastest_tile(quantization.weights)),
      row_bytes_(round_up(layout.depth() * tile_->bytes, kTileStep)) {
  // Each block streams all of B. While that stays in L2, short ones write C nearly in order.
  const bool is_small = row_bytes_ * layout.columns() <= 128 << 10;
  block_ =
      round_up(is_small ? 48 : std::clamp<int64_t>((224 << 10) / row_bytes_, 64, 288), tile_->rows);
}

void IntegerGemm::pack(FunctionRef<void(int64_t, float*)> fill, const float* scale, Range panels,
                       float* packed) const {
  const Memory floats(layout_.depth() * kMostTileVectors * lanes() * sizeof(float));
  for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
    const int64_t width = layout_.width_of(panel);
    float* to = packed + offset_of(panel);
    fill(panel, floats.data<float>());
    for (int64_t j = 0; j < width; j += lanes()) {
      SMALTI_DISPATCH(pack_vector)
      ({floats.data<float>() + j, width}, layout_.depth(),
       quantization_.weights == WeightRange::kQuads, tile_->bytes, {to + j, width}, panel_depth());
    }
    const Range columns = layout_.columns_of(panel);
    for (int64_t j = 0; scale != nullptr && j < columns.size(); ++j)
      to[j] *= scale[columns.begin + j];
  }
}

size_t IntegerGemm::scratch_bytes() const {
  return block_ * (sizeof(Grid) + row_bytes_) + kLevelsSlack;
}

void IntegerGemm::run(const Gemm& product, void* scratch) const {
  auto* grids = static_cast<Grid*>(scratch);
  const Rows<std::byte> levels = {reinterpret_cast<std::byte*>(grids + block_), row_bytes_};
  const auto run_strip = SMALTI_DISPATCH(run_integer_strip);
  const int64_t step =
      round_up(ceil_div(product.rows, ceil_div(product.rows, block_)), tile_->rows);
  for (int64_t first = 0; first < product.rows; first += step) {
    const Range rows = {first, std::min(first + step, product.rows)};
    round_to_levels(product, rows, quantization_.input, *tile_, levels, grids);
    for (int64_t panel = product.panels.begin; panel < product.panels.end; ++panel) {
      const Range columns = layout_.columns_of(panel);
      const int64_t next = panel + 1 < product.panels.end ? panel + 1 : product.panels.begin;
      run_strip({tile_, levels, grids, rows.size(), product.packed_b + offset_of(panel),
                 product.packed_b + offset_of(next), layout_.width_of(panel), columns.size(),
                 quantization_, product.epilogue.from(first, columns.begin),
                 product.c.from(first, columns.begin)});
    }
  }
}

}  // namespace smalti::kernels
#endif
