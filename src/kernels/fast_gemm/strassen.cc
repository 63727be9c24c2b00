#include "kernels/fast_gemm/strassen.h"

#include <array>
#include <bit>
#include <cmath>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "base/os/memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/fast_gemm/strassen.cc"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE::strassen {
namespace {

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2

constexpr int64_t kWidth = 2 * kLanes;
constexpr int kTileRows = kRegisters == 32 ? 12 : 6;
constexpr int kProducts = 7;
/// These keep the staged A in L2, and half a block of a panel in L1.
constexpr int64_t kMostPairs = 9 * kTileRows;
constexpr int64_t kMostHalf = 192;

struct alignas(kCacheLine) Scratch {
  /// Tile after tile, and in each a vector of every row in turn, so a product reads one stream.
  float a[kProducts][kMostPairs * kMostHalf];
  float b[kMostHalf * kWidth];
  float products[kMostPairs][kProducts][kWidth];
  float row_scales[2 * kMostPairs];
};

constexpr float kZeros[2 * kMostHalf] = {};

/// Between these sums of squares, numbers can be scaled with nothing lost.
constexpr float kLeastSquares = 0x1p-100F;
constexpr float kMostSquares = 0x1p100F;

/// B's panels are followed by what each step of depth was divided by, and then each column. A
/// first scale of 0 marks a sparse pair, which is not transformed.
int64_t factors_at(const Panels& layout) { return layout.size(); }
int64_t scales_at(const Panels& layout) { return layout.size() + layout.depth(); }

int64_t block_count(const Panels& layout) { return ceil_div(layout.depth(), 2 * kMostHalf); }

Range block_of(const Panels& layout, int64_t index) {
  const Range units = share(layout.depth() / (2 * kLanes), block_count(layout), index);
  return {units.begin * 2 * kLanes, units.end * 2 * kLanes};
}

/// B is stored in the order of its use, so that memory delivers one stream: block by block, and in
/// each, pair by pair.
int64_t block_at(const Panels& layout, Range block, int64_t panel) {
  return block.begin * layout.columns() + panel * kWidth * block.size();
}

/// Vector `j` of step `k` of two panels.
float* vector_of(float* pair, int64_t depth, int64_t k, int j) {
  return pair + (j / 2 * depth + k) * kWidth + j % 2 * kLanes;
}

/// The magnitude of each step of two panels. In a geometric mean, large columns count for no more
/// than small ones, and a float's bits are nearly its logarithm.
std::vector<float> step_factors(float* pair, int64_t depth) {
  std::vector<float> factors(depth);
  for (int64_t k = 0; k < depth; ++k) {
    Vec sum = splat(0);
    int64_t count = 0;
    for (int j = 0; j < 4; ++j) {
      const Vec x = hn::Abs(load(vector_of(pair, depth, k, j)));
      sum = sum + hn::ConvertTo(kFloats, hn::BitCast(kInts, x));
      count += hn::CountTrue(kFloats, x != splat(0));
    }
    const float mean = hn::GetLane(hn::SumOfLanes(kFloats, sum)) / std::max<int64_t>(count, 1);
    factors[k] = std::clamp(std::bit_cast<float>(static_cast<uint32_t>(mean)), 0x1p-60F, 0x1p40F);
  }
  return factors;
}

/// Gives the magnitudes of two panels' columns, once their steps are divided by their factors.
/// Returns whether the panels are dense.
bool find_scales(float* pair, std::span<const float> factors, float* scales) {
  // One in 160 normally distributed numbers is negligible, and one in four makes a line sparse.
  constexpr float kNegligible = 0x1p-7F;
  constexpr int64_t kSparse = 4;
  const int64_t depth = std::ssize(factors);
  Vec squares[4] = {splat(0), splat(0), splat(0), splat(0)};
  for (int64_t k = 0; k < depth; ++k) {
    SMALTI_UNROLL
    for (int j = 0; j < 4; ++j) {
      const Vec x = load(vector_of(pair, depth, k, j)) * splat(1 / factors[k]);
      squares[j] = hn::MulAdd(x, x, squares[j]);
    }
  }
  for (int j = 0; j < 4; ++j) {
    const auto in_range =
        hn::And(squares[j] > splat(kLeastSquares), squares[j] < splat(kMostSquares));
    if (!hn::AllTrue(kFloats, in_range)) return false;
    store(hn::Sqrt(squares[j] / splat(depth)), scales + j * kLanes);
  }
  Vec in_columns[4] = {splat(0), splat(0), splat(0), splat(0)};
  for (int64_t k = 0; k < depth; ++k) {
    int64_t in_step = 0;
    SMALTI_UNROLL
    for (int j = 0; j < 4; ++j) {
      const auto is_negligible = hn::Abs(load(vector_of(pair, depth, k, j))) <
                                 load(scales + j * kLanes) * splat(kNegligible * factors[k]);
      in_step += hn::CountTrue(kFloats, is_negligible);
      in_columns[j] = in_columns[j] + hn::IfThenElseZero(is_negligible, splat(1));
    }
    if (in_step > 2 * kWidth / kSparse) return false;
  }
  const Vec most =
      hn::Max(hn::Max(in_columns[0], in_columns[1]), hn::Max(in_columns[2], in_columns[3]));
  return hn::AllTrue(kFloats, most <= splat(depth) / splat(kSparse));
}

/// Scales a block of two panels, and writes Z = B11 - B12 + B22, B11, B21 and B22. Each of the
/// seven right-hand factors is then one of those, or one less Z.
void transform(float* pair, std::span<const float> factors, const float* scales, Range block,
               float* to) {
  const int64_t half = block.size() / 2;
  for (int j = 0; j < 2; ++j) {
    const Vec inverses[] = {splat(1) / load(scales + j * kLanes),
                            splat(1) / load(scales + kWidth + j * kLanes)};
    for (int64_t k = 0; k < half; ++k) {
      const auto scaled = [&](int lower, int panel) HWY_ATTR {
        const int64_t step = block.begin + lower * half + k;
        return load(vector_of(pair, std::ssize(factors), step, 2 * panel + j)) *
               splat(1 / factors[step]) * inverses[panel];
      };
      const Vec all[] = {scaled(0, 0) - scaled(0, 1) + scaled(1, 1), scaled(0, 0), scaled(1, 0),
                         scaled(1, 1)};
      SMALTI_UNROLL
      for (int i = 0; i < 4; ++i) store(all[i], to + (i * half + k) * kWidth + j * kLanes);
    }
  }
}

void pack_strassen(const Panels& layout, FunctionRef<void(int64_t, float*)> fill, Range panels,
                   float* packed) {
  const Memory buffer(layout.offset_of(2) * sizeof(float));
  float* pair = buffer.data<float>();
  const auto fill_pair = [&](int64_t panel) {
    fill(panel, pair);
    fill(panel + 1, pair + layout.offset_of(1));
  };
  fill_pair(0);
  const std::vector<float> factors = step_factors(pair, layout.depth());
  if (panels.begin == 0) std::ranges::copy(factors, packed + factors_at(layout));
  for (int64_t panel = round_up(panels.begin, 2); panel < panels.end; panel += 2) {
    fill_pair(panel);
    float* scales = packed + scales_at(layout) + panel * kWidth;
    const bool is_dense = find_scales(pair, factors, scales);
    if (!is_dense) scales[0] = 0;
    for (int64_t index = 0; index < block_count(layout); ++index) {
      const Range block = block_of(layout, index);
      if (is_dense)
        transform(pair, factors, scales, block, packed + block_at(layout, block, panel));
      for (int i = 0; !is_dense && i < 2; ++i) {
        std::copy_n(vector_of(pair, layout.depth(), block.begin, 2 * i), block.size() * kWidth,
                    packed + block_at(layout, block, panel + i));
      }
    }
  }
}

/// Fetches a panel's width of floats.
template <int kLocality>
HWY_INLINE void prefetch(const float* floats) {
  SMALTI_UNROLL
  for (int64_t i = 0; i < kWidth; i += 16) __builtin_prefetch(floats + i, 0, kLocality);
}

/// The magnitude of a row times its factors. It is NaN if that is not finite.
HWY_INLINE float magnitude_of(const float* row, const float* factors, int64_t depth,
                              const float* next_row) {
  Vec sums[2] = {splat(0), splat(0)};
  for (int64_t k = 0; k < depth; k += 2 * kLanes) {
    prefetch<3>(next_row + k);
    SMALTI_UNROLL
    for (int j = 0; j < 2; ++j) {
      const Vec x = load(row + k + j * kLanes) * load(factors + k + j * kLanes);
      sums[j] = hn::MulAdd(x, x, sums[j]);
    }
  }
  const float squares = hn::GetLane(hn::SumOfLanes(kFloats, sums[0] + sums[1]));
  if (squares > kLeastSquares && squares < kMostSquares) return std::sqrt(squares);
  double wide = 0;
  for (int64_t k = 0; k < depth; ++k) wide += std::pow(double{row[k] * factors[k]}, 2);
  return std::isfinite(wide) ? static_cast<float>(std::min(std::sqrt(wide), 0x1p120)) : NAN;
}

/// Some pairs of rows, cut into tiles whose heights differ by at most one.
struct Tiles {
  explicit Tiles(int64_t pairs) : count(ceil_div(pairs, kTileRows)) {
    for (int64_t i = 0; i < count; ++i) all[i] = share(pairs, count, i);
  }
  const Range* begin() const { return all; }
  const Range* end() const { return all + count; }

  int64_t count;
  Range all[kMostPairs / kTileRows];
};

/// Writes the seven left-hand factors. An odd last row is paired with zeros.
void stage(Rows<const float> a, int64_t rows, const Tiles& tiles, const float* factors,
           int64_t half, Scratch& scratch) {
  for (const Range tile : tiles) {
    for (int64_t pair = tile.begin; pair < tile.end; ++pair) {
      const float* from[2];
      Vec inverses[2];
      SMALTI_UNROLL
      for (int i = 0; i < 2; ++i) {
        const int64_t row = 2 * pair + i;
        const float scale =
            row < rows ? magnitude_of(a.row(row), factors, 2 * half, a.row(row + 2)) : 0;
        const bool is_used = scale >= std::numeric_limits<float>::min();
        scratch.row_scales[row] = scale;
        from[i] = is_used ? a.row(row) : kZeros;
        inverses[i] = splat(is_used ? 1 / scale : 0);
      }
      int64_t at = tile.begin * half + (pair - tile.begin) * kLanes;
      for (int64_t k = 0; k < half; k += kLanes, at += tile.size() * kLanes) {
        const auto scaled = [&](int i, int64_t step) HWY_ATTR {
          return load(from[i] + step) * load(factors + step) * inverses[i];
        };
        const Vec a11 = scaled(0, k), a12 = scaled(0, half + k);
        const Vec a21 = scaled(1, k), a22 = scaled(1, half + k);
        const Vec z = a21 + a22 - a11;
        const Vec all[kProducts] = {z, a11, a21 - a11, a12, a22, a12 - z, a21 + a22};
        SMALTI_UNROLL
        for (int i = 0; i < kProducts; ++i) store(all[i], scratch.a[i] + at);
      }
    }
  }
}

constexpr int64_t kFetchEvery = 8;

/// One block of depth of two panels.
struct Block {
  int64_t half;
  const float* z;
  /// Weights that are needed soon: so many bytes of them for every kFetchEvery / 2 steps.
  const char* next;
  int64_t next_step;
};

/// If it `kSubtracts`, it multiplies by b - z, which it leaves in `difference` for the other tiles.
/// Meanwhile it fetches some weights, and two panels of each of the `wanted` rows.
template <int kRows, bool kSubtracts>
void run_tile(const Block& shared, const float* a, const float* b, float* difference, float* c,
              const Rows<const float>& wanted) {
  Vec sums[kRows][2];
  SMALTI_UNROLL
  for (int i = 0; i < kRows; ++i) sums[i][0] = sums[i][1] = splat(0);
  Block block = shared;
  const int64_t stride = wanted.stride;
  const float* lines[] = {wanted.data, wanted.data + kWidth};
  for (int64_t at = 0; at < block.half * kWidth; a += kRows * kLanes) {
    SMALTI_UNROLL
    for (int k = 0; k < kLanes; ++k, at += kWidth) {
      if (k % kFetchEvery == 0) {
        __builtin_prefetch(block.next, 0, 2);
        __builtin_prefetch(block.next + block.next_step, 0, 2);
        block.next += 2 * block.next_step;
        prefetch<2>(lines[0]);
        lines[0] = std::exchange(lines[1], lines[0] + stride);
      }
      Vec right[2];
      SMALTI_UNROLL
      for (int j = 0; j < 2; ++j) {
        right[j] = load(b + at + j * kLanes);
        if (!kSubtracts) continue;
        right[j] = right[j] - load(block.z + at + j * kLanes);
        store(right[j], difference + at + j * kLanes);
      }
      SMALTI_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const Vec left = splat(a[i * kLanes + k]);
        SMALTI_UNROLL
        for (int j = 0; j < 2; ++j) {
          // Left to choose among the instruction's forms, GCC moves the sums around and spills.
          asm("vfmadd231ps %1, %2, %0" : "+v"(sums[i][j].raw) : "v"(left.raw), "v"(right[j].raw));
        }
      }
    }
  }
  SMALTI_UNROLL
  for (int i = 0; i < 2 * kRows; ++i)
    store(sums[i / 2][i % 2], c + i / 2 * kProducts * kWidth + i % 2 * kLanes);
}

template <int... kIndices>
constexpr auto tile_table(std::integer_sequence<int, kIndices...> /*all*/) {
  return std::array{&run_tile<kIndices / 2 + 1, kIndices % 2 == 1>...};
}

/// Two panels' part of some rows of C.
struct Output {
  HWY_INLINE void write(int64_t row, int64_t column, Vec y) const {
    if (residual.data != nullptr) y = y + load(residual.row(row) + column);
    store(y, c.row(row) + column);
  }

  int64_t rows;
  const float* scales;
  /// What the products are added to: the bias with a stride of 0, or C after an earlier block.
  Rows<const float> start;
  Rows<const float> residual;
  Rows<float> c;
};

void finish(const Scratch& scratch, const Output output, Range pairs) {
  const auto add = [&](int64_t row, int64_t column, Vec sum) HWY_ATTR {
    output.write(row, column,
                 hn::MulAdd(sum * load(output.scales + column), splat(scratch.row_scales[row]),
                            load(output.start.row(row) + column)));
  };
  for (int64_t pair = pairs.begin; pair < pairs.end; ++pair) {
    SMALTI_UNROLL
    for (int64_t j = 0; j < kWidth; j += kLanes) {
      const auto p = [&](int i) HWY_ATTR { return load(scratch.products[pair][i] + j); };
      const Vec upper = p(0) + p(1);
      const Vec lower = upper + p(2);
      add(2 * pair, j, p(1) + p(3));
      add(2 * pair, kWidth + j, upper + p(5) + p(6));
      if (2 * pair + 1 == output.rows) continue;
      add(2 * pair + 1, j, lower + p(4));
      add(2 * pair + 1, kWidth + j, lower + p(6));
    }
  }
}

void run_block(Scratch& scratch, const Tiles& tiles, const float* weights, int64_t half,
               const Output& output) {
  static constexpr auto kTiles = tile_table(std::make_integer_sequence<int, 2 * kTileRows>());
  // Half a block ahead. Any further, and the staged A would push some out of L2 again.
  Block block = {.half = half,
                 .z = weights,
                 .next = reinterpret_cast<const char*>(weights + 2 * half * kWidth),
                 .next_step = std::min<int64_t>(
                     ceil_div(2 * kFetchEvery * kWidth * 4, kProducts * tiles.count), kCacheLine)};
  for (int product = 0; product < kProducts; ++product) {
    const float* b = weights + (product + 1) / 2 * half * kWidth;
    // Any sooner, rows that are a multiple of a page apart would push each other out of the cache.
    const Rows<const float> wanted = product == kProducts - 1   ? Rows<const float>(output.c)
                                     : product == kProducts - 2 ? output.residual
                                                                : Rows<const float>{};
    bool subtracts = product > 0 && product % 2 == 0;
    for (const Range tile : tiles) {
      kTiles[2 * (tile.size() - 1) + subtracts](
          block, scratch.a[product] + tile.begin * half, b, scratch.b,
          scratch.products[tile.begin][product],
          wanted.data != nullptr ? wanted.from(2 * tile.begin, 0) : Rows<const float>{b, 0});
      if (std::exchange(subtracts, false)) b = scratch.b;
      block.next += 2 * half / kFetchEvery * block.next_step;
      if (product + 1 == kProducts) finish(scratch, output, tile);
    }
  }
}

void run_sparse_block(Scratch& scratch, Rows<const float> a, const float* weights, int64_t depth,
                      const Output& output) {
  const Panels pair = Panels(depth, 2 * kWidth).narrowed();
  const Rows<float> sums = {scratch.products[0][0], 2 * kWidth};
  gemm({{a}, output.rows, pair, weights, pair.all(), sums});
  for (int64_t row = 0; row < output.rows; ++row) {
    for (int64_t j = 0; j < 2 * kWidth; j += kLanes)
      output.write(row, j, load(sums.row(row) + j) + load(output.start.row(row) + j));
  }
}

void multiply_rows(const Gemm& product, Scratch& scratch) {
  const Panels& layout = product.layout;
  const Range panels = product.panels;
  const Tiles tiles(ceil_div(product.rows, 2));
  for (int64_t index = 0; index < block_count(layout); ++index) {
    const Range depth = block_of(layout, index);
    const int64_t half = depth.size() / 2;
    const bool is_last = depth.end == layout.depth();
    const Rows<const float> a = product.a.plain.floats().from(0, depth.begin);
    stage(a, product.rows, tiles, product.packed_b + factors_at(layout) + depth.begin, half,
          scratch);
    for (int64_t panel = panels.begin; panel < panels.end; panel += 2) {
      const float* weights = product.packed_b + block_at(layout, depth, panel);
      const float* scales = product.packed_b + scales_at(layout) + panel * kWidth;
      const Epilogue epilogue = product.epilogue.from(0, panel * kWidth);
      const Rows<float> c = product.c.floats().from(0, panel * kWidth);
      const Output output = {
          .rows = product.rows,
          .scales = scales,
          .start = index > 0 ? Rows<const float>(c)
                             : Rows<const float>{epilogue.bias ? epilogue.bias : kZeros, 0},
          .residual = is_last ? epilogue.residual.floats() : Rows<const float>{},
          .c = c};
      scales[0] == 0 ? run_sparse_block(scratch, a, weights, depth.size(), output)
                     : run_block(scratch, tiles, weights, half, output);
      if (is_last && !epilogue.activation.is_identity())
        activate(epilogue.activation, c, c, product.rows, 2 * kWidth);
    }
  }
}

void strassen_gemm(const Gemm& product, void* scratch) {
  size_t room = kCacheLine;
  auto& aligned = *static_cast<Scratch*>(std::align(kCacheLine, 0, scratch, room));
  const int64_t units = ceil_div(product.rows, 2 * kTileRows);
  const int64_t parts = ceil_div(units, kMostPairs / kTileRows);
  for (int64_t index = 0; index < parts; ++index) {
    const Range own = share(units, parts, index);
    const int64_t first = own.begin * 2 * kTileRows;
    Gemm part = product;
    part.a.plain = product.a.plain.from(first, 0);
    part.rows = std::min(own.end * 2 * kTileRows, product.rows) - first;
    part.c = product.c.from(first, 0);
    part.epilogue = product.epilogue.from(first, 0);
    multiply_rows(part, aligned);
  }
}

size_t strassen_scratch_bytes() { return kCacheLine + sizeof(Scratch); }

#endif
}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE::strassen
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

#define SMALTI_STRASSEN(function)                                                \
  for_current_target<decltype(&(function))>(HWY_CHOOSE_AVX3(strassen::function), \
                                            HWY_CHOOSE_AVX2(strassen::function), nullptr)

bool strassen_pays(const Panels& layout, int64_t rows) {
  return lanes() >= 8 && std::min(layout.depth(), layout.columns()) >= 384 && rows >= 6 * lanes() &&
         layout.depth() % (2 * lanes()) == 0 && layout.columns() % (4 * lanes()) == 0;
}

int64_t strassen_size(const Panels& layout) {
  return layout.size() + layout.depth() + layout.columns();
}

size_t strassen_scratch_bytes() { return SMALTI_STRASSEN(strassen_scratch_bytes)(); }

void pack_strassen(const Panels& layout, FunctionRef<void(int64_t, float*)> fill, Range panels,
                   float* packed) {
  SMALTI_STRASSEN(pack_strassen)(layout, fill, panels, packed);
}

void strassen_gemm(const Gemm& product, void* scratch) {
  SMALTI_STRASSEN(strassen_gemm)(product, scratch);
}

}  // namespace smalti::kernels
#endif
