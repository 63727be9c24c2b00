#include "kernels/fast_gemm/paired.h"

#include <array>
#include <bit>
#include <memory>
#include <utility>
#include <vector>

#include "base/os/memory.h"
#include "base/os/processor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/fast_gemm/paired.cc"
#include <hwy/foreach_target.h>

#include "kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kPanelWidth = 64;
constexpr int64_t kBlockDepth = 528;
/// Of the scaled rows of A. An odd number of lines spreads them over the cache's sets.
constexpr int64_t kStride = kBlockDepth + 32;

/// What turns the sums of a row back into products: (sum - paired) * scale.
struct RowTerms {
  float paired;
  float scale;
  bool is_paired;
};

/// The same for the columns of one block of one panel.
struct ColumnTerms {
  float paired[kPanelWidth];
  float scale[kPanelWidth];
  float is_paired[16];  // in the first, and a whole line long
};

struct ScaledRows {
  float a[kPairedRows * kStride];
  RowTerms terms[kPairedRows];
};

/// The blocks of depth. B's panels are followed by a factor for each step, and each block's terms.
struct Blocks {
  Range depth_of(int64_t block) const {
    const Range units = share(ceil_div(layout.depth(), 48), count, block);
    return {units.begin * 48, std::min(units.end * 48, layout.depth())};
  }
  int64_t terms_offset(int64_t block, int64_t panel) const {
    return layout.size() + round_up(layout.depth(), 16) +
           (block * layout.count() + panel) * int64_t{sizeof(ColumnTerms) / sizeof(float)};
  }

  const Panels& layout;
  int64_t count = ceil_div(layout.depth(), kBlockDepth);
};

#if HWY_TARGET == HWY_AVX3

constexpr int64_t kTileRows = 5;

/// The steps of a block's first third are paired with those of its second.
int64_t third_of(int64_t depth) { return depth / (3 * kLanes) * kLanes; }

float sum_of(Vec x) { return hn::GetLane(hn::SumOfLanes(kFloats, x)); }

/// Between these mean squares, numbers can be scaled to about 1 with nothing lost.
constexpr float kLeastSquare = 0x1p-100F;
constexpr float kMostSquare = 0x1p100F;

/// The power of two that is within a factor of 1.42.
Vec nearest_power(Vec x) { return hn::And(x * splat(1.41421356F), splat(kInfinity)); }

/// The magnitude of each of B's rows, going by one panel. Moving that to A mends features in very
/// different units. Signs that vary keep the paired terms of positive inputs from piling up.
std::vector<float> depth_factors(Rows<const float> panel, int64_t depth) {
  std::vector<float> factors(depth);
  for (int64_t k = 0; k < depth; ++k) {
    Vec sum = splat(0);
    for (int64_t j = 0; j < panel.stride; j += kLanes) sum = sum + hn::Abs(load(panel.row(k) + j));
    const float mean = hn::GetLane(nearest_power(splat(sum_of(sum) / panel.stride)));
    const float factor = mean > 0 ? std::clamp(mean, 0x1p-50F, 0x1p40F) : 1;
    factors[k] = std::popcount(static_cast<uint64_t>(k)) % 2 == 0 ? factor : -factor;
  }
  return factors;
}

/// Divides a block's rows by their factors, and then its columns by their own magnitudes.
ColumnTerms scale_block(Rows<float> b, int64_t depth, const float* factors) {
  // One in 1,300 normally distributed numbers is negligible, and one in 8 makes B sparse.
  const Vec negligible = splat(0x1p-10F);
  constexpr int64_t kSparse = 8;
  int64_t negligible_in_row[kBlockDepth] = {};
  const int64_t third = third_of(depth);
  ColumnTerms terms = {};
  bool is_paired = true;
  int64_t scaled_columns = 0;
  for (int64_t j = 0; j < b.stride; j += kLanes) {
    Vec squares = splat(0);
    Vec largest = splat(0);
    for (int64_t k = 0; k < depth; ++k) {
      const Vec x = load(b.row(k) + j) * splat(1 / factors[k]);
      squares = hn::MulAdd(x, x, squares);
      largest = hn::Max(largest, hn::Abs(x));
    }
    const Vec mean_square = squares / splat(depth);
    const auto is_scaled =
        hn::And(mean_square > splat(kLeastSquare), mean_square < splat(kMostSquare));
    const auto is_zero = hn::And(largest == splat(0), squares == splat(0));
    const Vec scale = hn::IfThenElse(is_scaled, nearest_power(hn::Sqrt(mean_square)), splat(1));
    const Vec inverse = splat(1) / scale;
    Vec paired = splat(0);
    Vec negligible_in_column = splat(0);
    for (int64_t k = 0; k < depth; ++k) {
      const Vec x = load(b.row(k) + j) * (inverse * splat(1 / factors[k]));
      store(x, b.row(k) + j);
      if (k >= third && k < 2 * third) paired = hn::MulAdd(load(b.row(k - third) + j), x, paired);
      const auto is_negligible = hn::And(is_scaled, hn::Abs(x) < negligible);
      negligible_in_row[k] += hn::CountTrue(kFloats, is_negligible);
      negligible_in_column = negligible_in_column + hn::IfThenElseZero(is_negligible, splat(1));
    }
    is_paired &= hn::AllTrue(kFloats, hn::Or(is_scaled, is_zero)) &&
                 hn::AllTrue(kFloats, negligible_in_column <= splat(depth) / splat(kSparse));
    scaled_columns += hn::CountTrue(kFloats, is_scaled);
    store(paired, terms.paired + j);
    store(hn::IfThenZeroElse(is_zero, scale), terms.scale + j);
  }
  terms.is_paired[0] = is_paired && std::ranges::max(negligible_in_row) <= scaled_columns / kSparse;
  return terms;
}

void pack(const Panels& layout, FunctionRef<void(int64_t, float*)> fill, Range panels,
          float* packed) {
  const Memory first(layout.depth() * kPanelWidth * sizeof(float));
  fill(0, first.data<float>());
  const auto factors = depth_factors({first.data<float>(), layout.width_of(0)}, layout.depth());
  if (panels.begin == 0) std::ranges::copy(factors, packed + layout.size());
  const Blocks blocks = {layout};
  for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
    const Rows<float> b = {packed + layout.offset_of(panel), layout.width_of(panel)};
    fill(panel, b.data);
    for (int64_t block = 0; block < blocks.count; ++block) {
      const Range depth = blocks.depth_of(block);
      *reinterpret_cast<ColumnTerms*>(packed + blocks.terms_offset(block, panel)) =
          scale_block(b.from(depth.begin, 0), depth.size(), &factors[depth.begin]);
    }
  }
}

HWY_INLINE RowTerms scale_row(float* row, int64_t depth, float mean_square) {
  if (!(mean_square > kLeastSquare && mean_square < kMostSquare)) {
    const bool is_zero = std::all_of(row, row + depth, [](float x) { return x == 0; });
    return is_zero ? RowTerms{0, 0, true} : RowTerms{0, 1, false};
  }
  const int exponent = (std::bit_cast<int>(mean_square) >> 24) - 63;  // of the root
  const Vec inverse = splat(std::bit_cast<float>((127 - exponent) << 23));
  const auto scale = [&](int64_t k) HWY_ATTR {
    const Vec x = load(row + k) * inverse;
    store(x, row + k);
    return x;
  };
  const int64_t third = third_of(depth);
  Vec paired = splat(0);
  for (int64_t k = 0; k < third; k += kLanes) {
    paired = hn::MulAdd(scale(k), scale(k + third), paired);
    scale(k + 2 * third);
  }
  for (int64_t k = 3 * third; k < depth; k += kLanes) scale(k);
  return {sum_of(paired), std::bit_cast<float>((127 + exponent) << 23), true};
}

/// Copies a block of A, times the factors, and divides each row by its magnitude.
void scale_rows(const Gemm& product, Range rows, Range depth, ScaledRows& scaled) {
  const LeftMatrix& a = product.a;
  const float* factors = product.packed_b + product.layout.size();
  const int64_t run_length = product.layout.depth() / a.runs;
  const int64_t first_run = depth.begin / run_length;
  const auto copy_row = [&](int64_t row, float* to) HWY_ATTR {
    for (int64_t k = depth.begin, run = first_run; k < depth.end; ++run) {
      const float* from = a.gathered == nullptr
                              ? a.plain.floats().row(row)
                              : static_cast<const float*>(a.gathered[run * product.rows + row]);
      from += a.offset + k - run * run_length;
      const int64_t count = std::min(depth.end, (run + 1) * run_length) - k;
      for (int64_t i = 0; i < count; i += kLanes) {
        __builtin_prefetch(from + i + kTileRows * a.plain.stride);
        store(load_first(from + i, count - i) * load_first(factors + k + i, count - i), to + i);
      }
      k += count;
      to += count;
    }
    store(splat(0), to);
    store(splat(0), to + kLanes);
  };
  // In one order, however the row was cut into runs.
  const auto mean_square = [&](const float* row) HWY_ATTR {
    Vec even = splat(0);
    Vec odd = splat(0);
    for (const float* x = row; x < row + depth.size(); x += 2 * kLanes) {
      even = hn::MulAdd(load(x), load(x), even);
      odd = hn::MulAdd(load(x + kLanes), load(x + kLanes), odd);
    }
    return sum_of(even + odd) / depth.size();
  };
  // A row is scaled while the sum of the next is under way.
  float earlier = 0;
  for (int64_t i = 0; i <= rows.size(); ++i) {
    float* row = scaled.a + i * kStride;
    if (i < rows.size()) copy_row(rows.begin + i, row);
    const float next = i < rows.size() ? mean_square(row) : 0;
    if (i > 0) scaled.terms[i - 1] = scale_row(row - kStride, depth.size(), earlier);
    earlier = next;
  }
}

/// Scaled rows of A times one block of one panel.
struct Strip {
  const ScaledRows& rows;
  const float* b;
  const ColumnTerms& column_terms;
  int64_t depth;
  int64_t columns;
  /// What the products are added to: the bias with a stride of 0, or C after an earlier block.
  Rows<const float> start;
  Rows<const float> residual;
  float low;
  float high;
  const float* slopes;
  Rows<float> c;
  /// The weights that are needed next. Each step fetches so many bytes, of them all or of each
  /// third.
  const float* next_b;
  bool fetches_thirds;
  int64_t ahead_step;
  const char* ahead = reinterpret_cast<const char*>(next_b);
};

template <int kRows, int kVectors>
HWY_FLATTEN void run_tile(Strip& strip, int64_t row, bool is_paired) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const auto each = [](auto visit) HWY_ATTR {
    SMALTI_UNROLL
    for (int i = 0; i < kRows; ++i) {
      SMALTI_UNROLL
      for (int j = 0; j < kVectors; ++j) visit(i, j);
    }
  };
  const RowTerms* rows = strip.rows.terms + row;
  const ColumnTerms& columns = strip.column_terms;
  const Rows<const float> residual = strip.residual.from(row, 0);
  // That of a large image comes from main memory. Fetching C too costs more than it saves.
  if (residual.data != nullptr)
    each([&](int i, int j) HWY_ATTR { __builtin_prefetch(residual.row(i) + j * kLanes); });
  Vec sums[kRows][kVectors];
  each([&](int i, int j) HWY_ATTR {
    sums[i][j] = is_paired ? splat(-rows[i].paired) - load(columns.paired + j * kLanes) : splat(0);
  });

  const auto multiply_add = [&](const float* a, const float* b) HWY_ATTR {
    each([&](int i, int j) HWY_ATTR {
      sums[i][j] = hn::MulAdd(splat(a[i * kStride]), load(b + j * kLanes), sums[i][j]);
    });
  };
  const char* ahead = strip.ahead;
  const int64_t ahead_step = strip.ahead_step;
  const int64_t third = is_paired ? third_of(strip.depth) : 0;
  const float* first = strip.rows.a + row * kStride;
  const auto run_thirds = [&](auto streams) HWY_ATTR {
    for (const float *a = first, *b = strip.b; a < first + third;
         ++a, b += kWidth, ahead += ahead_step) {
      SMALTI_UNROLL
      for (int i = 0; i < streams; ++i) __builtin_prefetch(ahead + i * third * kWidth * 4, 0, 2);
      each([&](int i, int j) HWY_ATTR {
        sums[i][j] = hn::MulAdd(splat(a[i * kStride]) + load(b + third * kWidth + j * kLanes),
                                splat(a[i * kStride + third]) + load(b + j * kLanes), sums[i][j]);
      });
      multiply_add(a + 2 * third, b + 2 * third * kWidth);
    }
  };
  strip.fetches_thirds ? run_thirds(std::integral_constant<int, 3>())
                       : run_thirds(std::integral_constant<int, 1>());
  strip.ahead = ahead;
  for (int64_t k = 3 * third; k < strip.depth; ++k) {
    __builtin_prefetch(strip.next_b + k * kWidth + row % kVectors * kLanes, 0, 2);
    multiply_add(first + k, strip.b + k * kWidth);
  }

  const Rows<float> c = strip.c.from(row, 0);
  const auto last = hn::FirstN(kFloats, strip.columns - (kWidth - kLanes));
  const auto read = [&](const float* from, int j) HWY_ATTR {
    return j + 1 < kVectors ? load(from + j * kLanes)
                            : hn::MaskedLoad(last, kFloats, from + j * kLanes);
  };
  each([&](int i, int j) HWY_ATTR {
    sums[i][j] = hn::MulAdd(sums[i][j] * splat(rows[i].scale), load(columns.scale + j * kLanes),
                            read(strip.start.row(row + i), j));
  });
  if (residual.data != nullptr)
    each([&](int i, int j) HWY_ATTR { sums[i][j] = sums[i][j] + read(residual.row(i), j); });
  if (strip.slopes != nullptr)
    each([&](int i, int j)
             HWY_ATTR { sums[i][j] = leaky_relu(sums[i][j], read(strip.slopes, j)); });
  const Vec low = splat(strip.low);
  const Vec high = splat(strip.high);
  each([&](int i, int j) HWY_ATTR {
    const Vec y = clamp(sums[i][j], low, high);
    j + 1 < kVectors ? store(y, c.row(i) + j * kLanes)
                     : hn::BlendedStore(y, last, kFloats, c.row(i) + j * kLanes);
  });
}

template <int... kShapes>
constexpr auto tile_table(std::integer_sequence<int, kShapes...> /*all*/) {
  return std::array{&run_tile<kShapes % kTileRows + 1, kShapes / kTileRows + 1>...};
}

void run_strip(Strip strip, int64_t rows) {
  static constexpr auto kTiles = tile_table(std::make_integer_sequence<int, kTileRows * 4>());
  const auto* of_width = kTiles.data() + (strip.columns - 1) / kLanes * kTileRows;
  const auto* next_terms = reinterpret_cast<const char*>(&strip.column_terms + 1);
  for (size_t i = 0; i < sizeof(ColumnTerms); i += kCacheLine)
    __builtin_prefetch(next_terms + i, 0, 2);
  for (int64_t row = 0, height = 0; row < rows; row += height) {
    // Tiles of four rows take up the remainder, as a shorter one would be slow.
    const int64_t left = rows - row;
    const int64_t most = left <= kTileRows ? left : kTileRows - (left % kTileRows != 0);
    const RowTerms* terms = strip.rows.terms + row;
    height = 1;
    while (height < most && terms[height].is_paired == terms->is_paired) ++height;
    of_width[height - 1](strip, row, terms->is_paired && strip.column_terms.is_paired[0] != 0);
  }
}

void multiply(const Gemm& product, void* scratch) {
  static constexpr float kZeros[kPanelWidth] = {};
  size_t room = kCacheLine;
  auto& scaled = *static_cast<ScaledRows*>(std::align(kCacheLine, 0, scratch, room));
  const Panels& layout = product.layout;
  const Blocks blocks = {layout};
  const Activation& activation = product.epilogue.activation;
  const Range panels = product.panels;
  const auto weights_of = [&](int64_t first_step, int64_t panel) {
    return product.packed_b + layout.offset_of(panel) + first_step * layout.width_of(panel);
  };

  const int64_t parts = ceil_div(product.rows, kPairedRows);
  for (int64_t part = 0; part < parts; ++part) {
    const Range tiles = share(ceil_div(product.rows, kTileRows), parts, part);
    const Range rows = {tiles.begin * kTileRows, std::min(tiles.end * kTileRows, product.rows)};
    // Memory delivers more to several streams, but each prefetch costs a hundredth of a step.
    const bool fetches_thirds = tiles.size() < 16;
    const int64_t ahead_step = std::min<int64_t>(
        ceil_div((fetches_thirds ? 1 : 3) * kPanelWidth * 4, tiles.size()), kCacheLine);
    for (int64_t block = 0; block < blocks.count; ++block) {
      const Range depth = blocks.depth_of(block);
      const bool is_last = depth.end == layout.depth();
      scale_rows(product, rows, depth, scaled);
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        const Range columns = layout.columns_of(panel);
        Epilogue epilogue = product.epilogue.from(rows.begin, columns.begin);
        const float* slopes = epilogue.activation.take_slopes();
        const Rows<float> c = product.c.floats().from(rows.begin, columns.begin);
        const float* terms = product.packed_b + blocks.terms_offset(block, panel);
        const float* next = panel + 1 < panels.end ? weights_of(depth.begin, panel + 1)
                            : !is_last             ? weights_of(depth.end, panels.begin)
                            : part + 1 < parts     ? weights_of(0, panels.begin)
                                                   : product.next_b;
        run_strip(
            {.rows = scaled,
             .b = weights_of(depth.begin, panel),
             .column_terms = *reinterpret_cast<const ColumnTerms*>(terms),
             .depth = depth.size(),
             .columns = columns.size(),
             .start = block > 0 ? Rows<const float>(c)
                                : Rows<const float>{epilogue.bias ? epilogue.bias : kZeros, 0},
             .residual = is_last ? epilogue.residual.floats() : Rows<const float>{},
             .low = is_last ? activation.low() : -kInfinity,
             .high = is_last ? activation.high() : kInfinity,
             .slopes = is_last ? slopes : nullptr,
             .c = c,
             .next_b = next != nullptr ? next : weights_of(depth.begin, panel),
             .fetches_thirds = fetches_thirds,
             .ahead_step = ahead_step},
            rows.size());
        if (is_last && epilogue.activation.needs_own_pass())
          activate(epilogue.activation, c, c, rows.size(), columns.size());
      }
    }
  }
}

#endif
}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

bool pairing_pays(const Panels& layout) {
  static const bool has_adders = has_feature(Feature::kSeparateAdders);
  return has_adders && lanes() == 16 && layout.depth() >= 128 && layout.columns() >= 128;
}

int64_t paired_size(const Panels& layout) {
  const HWY_NAMESPACE::Blocks blocks = {layout};
  return blocks.terms_offset(blocks.count, 0);
}

size_t paired_scratch_bytes() { return kCacheLine + sizeof(HWY_NAMESPACE::ScaledRows); }

void pack_paired(const Panels& layout, FunctionRef<void(int64_t, float*)> fill, Range panels,
                 float* packed) {
  for_current_target<decltype(&pack_paired)>(HWY_CHOOSE_AVX3(pack), nullptr, nullptr)(
      layout, fill, panels, packed);
}

void paired_gemm(const Gemm& product, void* scratch) {
  for_current_target<decltype(&paired_gemm)>(HWY_CHOOSE_AVX3(multiply), nullptr, nullptr)(product,
                                                                                          scratch);
}

}  // namespace smalti::kernels
#endif
