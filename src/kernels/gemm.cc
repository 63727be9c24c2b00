#include "kernels/gemm.h"

#include <array>
#include <utility>

#include "kernels/arithmetic.h"
#include "kernels/prefetch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm.cc"
#include <hwy/foreach_target.h>

#include "kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

constexpr int kMaxRows = 6;
constexpr int kMaxVectors = kRegisters == 32 ? 4 : 3;
/// A panel's block of this depth stays in L1 while the rows pass over it. AVX-512's panels are too
/// wide for that to pay, and are read from L2.
constexpr int64_t kBlockDepth = kLanes == 16 ? 512 : 8192 / ((kRegisters == 32 ? 4 : 2) * kLanes);
/// Where wide panels meet few tiles, main memory sets the pace, and delivers more to several
/// streams than to one.
constexpr int kMostStreams = kLanes == 16 ? 4 : 1;
constexpr int64_t kLine = 64;
/// Whether masked loads and stores are as fast as whole ones.
constexpr bool kMasks = kLanes == 16;
/// With 16 registers, that would push a sum into memory.
constexpr bool kTakesSlopes = kRegisters == 32;

/// The sums, one row of B and one broadcast must all fit in registers.
constexpr int max_rows(int vectors) {
  return std::min(kMaxRows, (kRegisters - 1 - vectors) / vectors);
}

/// Memory that is needed next, and is fetched a little at every two steps of depth.
struct Prefetch {
  /// Spreads `bytes` over as many `steps`, as far as a line for each stream and step goes.
  static Prefetch of(const float* start, int64_t bytes, int64_t steps) {
    const int streams = bytes > kLine * steps ? kMostStreams : 1;
    return {reinterpret_cast<const char*>(start), streams, bytes / streams,
            std::min(kLine, ceil_div(bytes, streams * steps))};
  }

  const char* next;
  int streams;
  int64_t between_streams;
  int64_t step;
};

/// A LeftMatrix of float32.
struct FloatMatrix {
  Rows<const float> plain;
  const void* const* gathered;
  int64_t runs;
  int64_t offset;
};

/// One block of depth of one panel: what a column of register tiles works on.
struct Strip {
  FloatMatrix a;
  int64_t gathered_rows;
  /// With `a.offset`, the first and last index of each run.
  int64_t last_in_run;
  const float* b;
  int64_t columns;
  /// Where the sums start: the bias with a stride of 0, or C itself after an earlier block.
  Rows<const float> start;
  Rows<const float> residual;
  bool has_low;
  bool has_high;
  float low;
  float high;
  const Rounding* rounded;
  /// With a stride of 0.
  Rows<const float> slopes;
  Rows<float> c;
  Prefetch prefetch;
};

template <int kRows, int kVectors>
HWY_INLINE void multiply_add(const float* const (&a)[kRows], int64_t k, const float* b,
                             Vec (&sums)[kRows][kVectors]) {
  Vec right[kVectors];
  SMALTI_UNROLL
  for (int j = 0; j < kVectors; ++j) right[j] = load(b + j * kLanes);
  SMALTI_UNROLL
  for (int i = 0; i < kRows; ++i) {
    const Vec left = splat(a[i][k]);
    SMALTI_UNROLL
    for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::MulAdd(left, right[j], sums[i][j]);
  }
}

/// How much of a strip's last vector lies inside the matrix.
template <bool kIsRagged>
struct Edge {
  int64_t count;
  hn::Mask<decltype(kFloats)> inside = hn::FirstN(kFloats, count);
};

/// One vector of a matrix.
template <class T, bool kIsRagged>
struct Place {
  HWY_INLINE Vec read() const {
    if (!kIsRagged || !is_last) return load(at);
    return kLanes > 4 ? hn::MaskedLoad(edge.inside, kFloats, at)
                      : load_pieces(kFloats, at, edge.count);
  }
  HWY_INLINE void write(Vec x) const {
    if (!kIsRagged || !is_last) return store(x, at);
    kMasks ? hn::BlendedStore(x, edge.inside, kFloats, at)
           : store_pieces(x, kFloats, at, edge.count);
  }

  T* at;
  bool is_last;
  Edge<kIsRagged> edge;
};

/// Calls visit(sum, place) for a tile of `matrix`, and moves that on to the next tile.
template <int kRows, int kVectors, class T, bool kIsRagged, class Visit>
HWY_INLINE void visit_tile(Vec (&sums)[kRows][kVectors], Rows<T>& matrix, Edge<kIsRagged> edge,
                           Visit visit) {
  T* row = matrix.data;
  const int64_t stride = matrix.stride;
  SMALTI_UNROLL
  for (int i = 0; i < kRows; ++i, row += stride) {
    SMALTI_UNROLL
    for (int j = 0; j < kVectors; ++j)
      visit(sums[i][j], Place<T, kIsRagged>{row + j * kLanes, j + 1 == kVectors, edge});
  }
  matrix.data = row;
}

template <int kRows, int kVectors>
HWY_INLINE void prefetch_tile(Rows<const float> matrix) {
  SMALTI_UNROLL
  for (int i = 0; i < kRows; ++i, matrix.data += matrix.stride) {
    SMALTI_UNROLL
    for (int j = 0; j < kVectors * kLanes; j += 16) __builtin_prefetch(matrix.data + j);
  }
}

template <int kStreams, int64_t kWidth>
HWY_INLINE void prefetch_lines(Prefetch& prefetch, const float* b) {
  SMALTI_UNROLL
  for (int i = 0; i < kStreams; ++i) {
    __builtin_prefetch(prefetch.next + i * prefetch.between_streams, 0, 2);
  }
  prefetch.next += prefetch.step;
  if (kStreams == 1 || prefetch.step < kLine) return;
  // Even that leaves part of a block unfetched, so this one is read ahead too.
  constexpr int64_t kFloatsAhead = 512;
  SMALTI_UNROLL
  for (int64_t i = 0; i < 2 * kWidth; i += 16) __builtin_prefetch(b + kFloatsAhead + i);
}

/// Computes the strip's next `tiles` tiles, and moves it past them. Time any change, even after the
/// loop: with 16 registers GCC easily keeps a sum in memory, which takes half as long again.
template <int kRows, int kVectors, int kStreams, bool kIsRagged>
void run_tiles(Strip& strip, int64_t tiles) {
  constexpr int64_t kWidth = kVectors * kLanes;
  Prefetch prefetch = strip.prefetch;
  const Edge<kIsRagged> edge = {strip.columns - (kWidth - kLanes)};
  for (; tiles > 0; --tiles) {
    Vec sums[kRows][kVectors];
    visit_tile(sums, strip.start, edge, [](Vec& sum, auto at) HWY_ATTR { sum = at.read(); });
    // A panel's part of a row is too short for the hardware to see a stream in it.
    if (strip.residual.data != nullptr) prefetch_tile<kRows, kVectors>(strip.residual);

    const float* b = strip.b;
    const void* const* gathered = strip.a.gathered;
    for (int64_t runs = strip.a.runs; runs > 0; --runs) {
      const float* a[kRows];
      if (gathered != nullptr) {
        SMALTI_UNROLL
        for (int i = 0; i < kRows; ++i) a[i] = static_cast<const float*>(gathered[i]);
        gathered += strip.gathered_rows;
      } else {
        SMALTI_UNROLL
        for (int i = 0; i < kRows; ++i) a[i] = strip.a.plain.row(i);
        strip.a.plain.data = a[kRows - 1] + strip.a.plain.stride;
      }
      int64_t k = strip.a.offset;
      for (const int64_t last = strip.last_in_run; k < last; k += 2, b += 2 * kWidth) {
        prefetch_lines<kStreams, kWidth>(prefetch, b);
        multiply_add(a, k, b, sums);
        multiply_add(a, k + 1, b + kWidth, sums);
      }
      if (k == strip.last_in_run) {
        multiply_add(a, k, b, sums);
        b += kWidth;
      }
    }
    if (gathered != nullptr) strip.a.gathered += kRows;

    if (strip.residual.data != nullptr) {
      visit_tile(sums, strip.residual, edge,
                 [](Vec& sum, auto at) HWY_ATTR { sum = sum + at.read(); });
    }
    if (kTakesSlopes && strip.slopes.data != nullptr) {
      visit_tile(sums, strip.slopes, edge,
                 [](Vec& sum, auto at) HWY_ATTR { sum = leaky_relu(sum, at.read()); });
    }
    const Vec low = splat(strip.low);
    const Vec high = splat(strip.high);
    if (strip.rounded != nullptr) {
      const Rounding rounded = *strip.rounded;
      visit_tile(sums, strip.c, edge, [&](Vec sum, auto at) HWY_ATTR { at.write(rounded(sum)); });
    } else if (strip.has_high) {
      visit_tile(sums, strip.c, edge,
                 [&](Vec sum, auto at) HWY_ATTR { at.write(clamp(sum, low, high)); });
    } else if (strip.has_low) {
      visit_tile(sums, strip.c, edge,
                 [&](Vec sum, auto at) HWY_ATTR { at.write(at_least(low, sum)); });
    } else {
      visit_tile(sums, strip.c, edge, [](Vec sum, auto at) HWY_ATTR { at.write(sum); });
    }
  }
  strip.prefetch.next = prefetch.next;
}

using TileFunction = void (*)(Strip&, int64_t);

template <int kStreams, bool kIsRagged, int... kIndices>
constexpr auto tile_table(std::integer_sequence<int, kIndices...> /*all*/) {
  return std::array<TileFunction, sizeof...(kIndices)>{
      &run_tiles<std::min(kIndices % kMaxRows + 1, max_rows(kIndices / kMaxRows + 1)),
                 kIndices / kMaxRows + 1, kStreams, kIsRagged>...};
}

void run_tiles(Strip& strip, int64_t tiles, int64_t rows, int64_t width) {
  constexpr auto kShapes = std::make_integer_sequence<int, kMaxRows * kMaxVectors>();
  static constexpr std::array kTables = {tile_table<1, kMasks>(kShapes),
                                         tile_table<kMostStreams, true>(kShapes)};
  const auto& table = kTables[kMasks ? strip.prefetch.streams > 1 : strip.columns < width];
  table[(width / kLanes - 1) * kMaxRows + rows - 1](strip, tiles);
}

/// Covers a strip's rows with tiles that differ by at most one row, as a short last tile would be
/// slow. It divides, so it is worked out once for all the panels of one width.
struct Tiling {
  Tiling(int64_t rows, int64_t depth, int64_t panel_width)
      : width(panel_width),
        tiles(ceil_div(rows, max_rows(static_cast<int>(width / kLanes)))),
        height(rows / tiles),
        taller(rows % tiles),
        steps(tiles * std::max<int64_t>(depth / 2, 1)),
        of_weights(Prefetch::of(nullptr, depth * width * 4, steps)) {}

  int64_t width;
  int64_t tiles;
  int64_t height;
  int64_t taller;
  int64_t steps;
  Prefetch of_weights;
};

void run_strip(Strip& strip, const Tiling& tiling) {
  if (tiling.taller > 0) run_tiles(strip, tiling.taller, tiling.height + 1, tiling.width);
  run_tiles(strip, tiling.tiles - tiling.taller, tiling.height, tiling.width);
}

/// Once the first rows have brought a small B into L2, the largest of the other matrices is what
/// comes from afar. Returns it, or nothing if the next block of B is the thing to fetch.
Rows<const float> streamed_rows(const Gemm& product, Range rows) {
  const Panels& layout = product.layout;
  if (rows.begin == 0 || rows.end == product.rows) return {};
  const bool is_one_pass = layout.depth() <= kBlockDepth && product.panels.size() == layout.count();
  if (!is_one_pass || product.a.gathered != nullptr || !layout.stays_in_l2()) return {};
  // Some of a large image's channels come soonest if the others are fetched with them.
  const Rows<const float> a = product.a.plain.floats();
  if (is_far_with_gaps(a, product.rows, layout.depth()) && layout.depth() > 16 &&
      a.stride <= 4 * layout.depth())
    return a;
  if (kLanes < 16) return {};
  const Rows<const float> residual = product.epilogue.residual.floats();
  const Rows<const float> largest = layout.depth() > layout.columns() ? a
                                    : residual.data != nullptr        ? residual
                                                                      : product.c.floats();
  const bool is_dense = largest.stride == std::max(layout.depth(), layout.columns());
  return is_dense ? largest : Rows<const float>{};
}

/// Multiplies `rows` rows, from `first_row` on, by the rows `depth` of B.
void run_block(const Gemm& product, int64_t first_row, int64_t rows, Range depth,
               int64_t run_length, Rows<const float> slopes) {
  static constexpr float kZeros[kMaxVectors * kLanes] = {};
  const Panels& layout = product.layout;

  const bool is_last = depth.end == layout.depth();
  const auto block_of = [&](int64_t panel, int64_t first) {
    return product.packed_b + layout.offset_of(panel) + first * layout.width_of(panel);
  };

  FloatMatrix a = {product.a.plain.floats().from(first_row, 0), product.a.gathered, product.a.runs,
                   product.a.offset};
  if (a.gathered != nullptr) a.gathered += first_row;
  if (depth.size() < layout.depth()) {
    if (a.gathered != nullptr) a.gathered += depth.begin / run_length * product.rows;
    a.offset += depth.begin % run_length;
    a.runs = ceil_div(depth.size(), run_length);
  }

  Strip strip;
  strip.gathered_rows = product.rows;
  strip.last_in_run = a.offset + std::min(run_length, depth.size()) - 1;
  const Activation& activation = product.epilogue.activation;
  strip.low = activation.low();
  strip.high = activation.high();
  strip.has_low = is_last && strip.low != -kInfinity;
  strip.has_high = is_last && strip.high != kInfinity;
  const Rounding rounded(activation.first_grid(), strip.low, strip.high);
  strip.rounded = is_last && activation.first_grid() ? &rounded : nullptr;

  const Rows<const float> streamed = streamed_rows(product, {first_row, first_row + rows});
  Tiling tiling(rows, depth.size(), layout.width_of(product.panels.begin));
  for (int64_t panel = product.panels.begin; panel < product.panels.end; ++panel) {
    const Range columns = layout.columns_of(panel);
    if (layout.width_of(panel) != tiling.width)
      tiling = {rows, depth.size(), layout.width_of(panel)};
    const Epilogue epilogue = product.epilogue.from(first_row, columns.begin);
    strip.a = a;
    strip.b = block_of(panel, depth.begin);
    strip.columns = columns.size();
    strip.c = product.c.floats().from(first_row, columns.begin);
    strip.start = depth.begin > 0 ? Rows<const float>(strip.c)
                                  : Rows<const float>{epilogue.bias ? epilogue.bias : kZeros, 0};
    strip.residual = is_last ? epilogue.residual.floats() : Rows<const float>{};
    strip.slopes = is_last ? slopes.from(0, columns.begin) : Rows<const float>{};

    if (streamed.data != nullptr) {
      const int64_t floats = rows * streamed.stride / layout.count();
      strip.prefetch =
          Prefetch::of(streamed.row(first_row + rows) + panel * floats, floats * 4, tiling.steps);
    } else {
      const float* next = panel + 1 < product.panels.end ? block_of(panel + 1, depth.begin)
                          : !is_last                     ? block_of(product.panels.begin, depth.end)
                                                         : product.next_b;
      strip.prefetch = tiling.of_weights;
      strip.prefetch.next = reinterpret_cast<const char*>(next != nullptr ? next : strip.b);
    }

    run_strip(strip, tiling);
  }
}

/// The end of the block of depth that starts at `begin`: whole runs, or an even part of one.
int64_t block_end(int64_t begin, int64_t depth, int64_t run_length, int64_t most) {
  if (depth - begin <= most && (begin == 0 || begin % run_length == 0)) return depth;
  if (run_length <= most) return begin + most / run_length * run_length;
  const int64_t left = run_length - begin % run_length;
  return begin + left / ceil_div(left, most);
}

void gemm(const Gemm& whole) {
  // Registers are too few to round twice, so the residual then waits until the block is done.
  Gemm product = whole;
  const Epilogue& given = whole.epilogue;
  if (given.sums) product.epilogue = {.bias = given.bias, .activation = {.after = given.sums}};
  const float* slopes = kTakesSlopes ? product.epilogue.activation.take_slopes() : nullptr;
  const int64_t depth = product.layout.depth();
  const int64_t run_length = depth / product.a.runs;
  const int64_t blocks = ceil_div(product.rows, row_block(product.layout));
  const int64_t units = ceil_div(product.rows, kMaxRows);
  // With few tiles, blocks that do fit in L1 leave the path from L2 to the prefetches.
  const int64_t most_depth = kLanes == 16 && units <= 4 ? 128 : kBlockDepth;
  const bool is_in_place = product.c.data == product.epilogue.residual.data;
  for (int64_t block = 0; block < blocks; ++block) {
    const Range part = blocks == 1 ? Range{0, units} : share(units, blocks, block);
    const int64_t first_row = part.begin * kMaxRows;
    const int64_t rows = std::min(part.end * kMaxRows, product.rows) - first_row;
    Range span;
    do {
      // One tile uses each weight once, so blocks would only break up the stream.
      span = {span.end, units == 1 || is_in_place
                            ? depth
                            : block_end(span.end, depth, run_length, most_depth)};
      run_block(product, first_row, rows, span, run_length, {slopes, 0});
    } while (span.end < depth);

    if (!given.sums && product.epilogue.activation.rest().is_identity()) continue;
    const Range columns = product.layout.columns_of(product.panels);
    const Epilogue own = given.from(first_row, columns.begin);
    const Rows<float> c = product.c.floats().from(first_row, columns.begin);
    given.sums ? kernels::combine(Arithmetic::kAdd, {c}, {own.residual}, nullptr, own.activation, c,
                                  rows, columns.size())
               : activate(own.activation.rest(), c, c, rows, columns.size());
  }
}

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

int64_t row_block(const Panels& layout) {
  // While all of B fits in L2, short blocks keep A in L1 and write C nearly in order. A narrow
  // C is written in order anyway, and would leave a short block too little work.
  return layout.stays_in_l2() && layout.columns() > 32 ? 48 : 132;
}

void gemm(const Gemm& product) { SMALTI_DISPATCH(gemm)(product); }

}  // namespace smalti::kernels
#endif
