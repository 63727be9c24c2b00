#include "kernels/low_precision/narrow_head.h"

#include <cmath>
#include <numbers>

#include "base/os/memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/low_precision/narrow_head.cc"
#include <hwy/foreach_target.h>

#include "kernels/low_precision/stored-inl.h"
#include "kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE::narrow_head {
namespace {

/// What a query's whole weights add up to at most. Times kMostValue, that stays within 32 bits.
constexpr float kMostWeights = 1 << 18;

/// Two vectors in order.
template <bool kIsWhole>
HWY_INLINE Bytes to_halves(Vec a, Vec b) {
  if (!kIsWhole) return narrow_to_bfloat16(a, b);
#if HWY_ARCH_X86
  auto both = SMALTI_X86(packs_epi32)(nearest(a).raw, nearest(b).raw);
#if HWY_TARGET == HWY_AVX3
  both = _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), both);
#elif HWY_TARGET == HWY_AVX2
  both = _mm256_permute4x64_epi64(both, 0b11'01'10'00);
#endif
  return {both};
#else
  return hn::Zero(kBytes);  // There is no such tile.
#endif
}

/// The step with which the numbers are at most `most`. It is NaN unless they are finite.
HWY_INLINE float step_for(Rows<const float> x, int64_t rows, int64_t columns, float most) {
  // By their bits, with which a NaN is the greatest.
  Ints greatest = hn::BitCast(kInts, splat(1e-30F));
  for (int64_t row = 0; row < rows; ++row) {
    for_each_vector(columns, [&](int64_t i, int64_t count) HWY_ATTR {
      greatest = hn::Max(greatest, hn::BitCast(kInts, hn::Abs(load_first(x.row(row) + i, count))));
    });
  }
  const float step = hn::GetLane(hn::BitCast(kFloats, hn::MaxOfLanes(kInts, greatest))) / most;
  return step + step * 0;
}

/// Writes rows of 16 bits, with zeros up to a whole vector.
template <int64_t kSize, bool kIsWhole>
HWY_FLATTEN void stage(StoredRows<const float> x, int64_t rows, int64_t columns, float step,
                       Rows<std::byte> to) {
  const Vec inverse = splat(1 / step);
  for (int64_t row = 0; row < rows; ++row) {
    for_each_vector<2 * kLanes>(columns, [&](int64_t i, int64_t count) HWY_ATTR {
      const std::byte* from = x.row(row) + i * kSize;
      const auto floats = [&](int index) HWY_ATTR {
        const Vec some = load_vector<4>(from, index, count);
        return kIsWhole ? some * inverse : some;
      };
      store_bytes(
          kSize == 2 ? load_bytes(from, 2 * count) : to_halves<kIsWhole>(floats(0), floats(1)),
          to.row(row) + 2 * i, kVectorBytes);
    });
  }
}

/// Each row gets a step of its own.
HWY_FLATTEN void stage_queries(Rows<const float> x, int64_t rows, int64_t columns, float most,
                               float* steps, Rows<std::byte> to) {
  for (int64_t row = 0; row < rows; ++row) steps[row] = step_for(x.from(row, 0), 1, columns, most);
  for (int64_t row = 0; row < rows; ++row)
    stage<4, true>(x.from(row, 0), 1, columns, steps[row], to.from(row, 0));
}

auto stager(bool is_whole, int64_t size) {
  return is_whole ? stage<4, true> : size == 4 ? stage<4, false> : stage<2, false>;
}

/// Joins a vector of each pair of staged rows.
void interleave(Rows<std::byte> staged, int64_t pairs, Rows<float> to) {
  const hn::Rebind<uint16_t, decltype(kFloats)> halves;
  const auto of = [&](int64_t row) HWY_ATTR {
    return hn::PromoteTo(kInts, hn::LoadU(halves, reinterpret_cast<uint16_t*>(staged.row(row))));
  };
  for (int64_t i = 0; i < pairs; ++i)
    store(hn::BitCast(kFloats, of(2 * i) | hn::ShiftLeft<16>(of(2 * i + 1))), to.row(i));
}

/// 2^x for x <= 0, within 8e-5 relative, a fiftieth of what bfloat16 then loses.
HWY_INLINE Vec quick_exp2(Vec x) {
#if HWY_TARGET == HWY_AVX3
  const Vec rest = {_mm512_reduce_ps(x.raw, _MM_FROUND_TO_NEG_INF)};
  return {_mm512_scalef_ps(
      polynomial(rest, 0.99992522F, 0.69583354F, 0.22606716F, 0.078024523F).raw, x.raw)};
#else
  x = at_least(splat(-127.0F), x);
  const Vec magic = splat(12582912.0F + 127.0F);
  return polynomial(x - ((x + magic) - magic), 0.99992807F, 0.69326099F, 0.24261112F, 0.05517167F) *
         hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kInts, x + magic)));
#endif
}

/// Replaces scores by their weights, and each row's step by that of its weights. Every pass does
/// all rows, so that one's reduction passes while the next is read.
template <bool kIsWhole>
HWY_FLATTEN void weigh(Rows<float> scores, int64_t rows, int64_t columns, float scale,
                       float* steps) {
  const int64_t last = (columns - 1) / kLanes * kLanes;
  const auto is_score = hn::FirstN(kFloats, columns - last);
  // Calls visit(place, scores, next scores) for each pair of vectors, with -infinity after the
  // last.
  const auto for_pairs = [&](float* row, const auto& visit) HWY_ATTR {
    const auto at = [&](int64_t i) HWY_ATTR {
      return kIsWhole ? hn::ConvertTo(kFloats, hn::BitCast(kInts, load(row + i))) : load(row + i);
    };
    const Vec end = hn::IfThenElse(is_score, at(last), splat(-kInfinity));
    int64_t i = 0;
    for (; i + kLanes < last; i += 2 * kLanes) visit(i, at(i), at(i + kLanes));
    i < last ? visit(i, at(i), end) : visit(i, end, splat(-kInfinity));
  };
  const auto store_halves = [](Vec a, Vec b, float* to) HWY_ATTR {
    store(hn::BitCast(kFloats, to_halves<kIsWhole>(a, b)), to);
  };

  Vec partial[kMostTileRows];
  for (int64_t row = 0; row < rows; ++row) {
    Vec most = splat(-kInfinity);
    for_pairs(scores.row(row),
              [&](int64_t, Vec a, Vec b) HWY_ATTR { most = hn::Max(most, hn::Max(a, b)); });
    partial[row] = most;
  }
  for (int64_t row = 0; row < rows; ++row) partial[row] = hn::MaxOfLanes(kFloats, partial[row]);
  for (int64_t row = 0; row < rows; ++row) {
    float* const to = scores.row(row);
    const Vec most = partial[row];
    // A product of steps may underflow, and 0 times the padding would be NaN.
    const Vec to_base_two =
        at_least(splat(1e-37F), splat(steps[row] * scale * std::numbers::log2e_v<float>));
    Vec sum = splat(0);
    for_pairs(to, [&](int64_t i, Vec a, Vec b) HWY_ATTR {
      a = quick_exp2((a - most) * to_base_two);
      b = quick_exp2((b - most) * to_base_two);
      sum += a + b;
      kIsWhole ? (store(a, to + i), store(b, to + i + kLanes)) : store_halves(a, b, to + i / 2);
    });
    partial[row] = sum;
  }
  for (int64_t row = 0; row < rows; ++row)
    steps[row] = 1 / hn::GetLane(hn::SumOfLanes(kFloats, partial[row]));
  for (int64_t row = 0; kIsWhole && row < rows; ++row) {
    float* const to = scores.row(row);
    const float of_greatest = std::min(float{INT16_MAX}, steps[row] * kMostWeights);
    const Vec factor = splat(of_greatest);
    for (int64_t i = 0; i <= last; i += 2 * kLanes)
      store_halves(load(to + i) * factor, load(to + i + kLanes) * factor, to + i / 2);
    steps[row] /= of_greatest;
  }
}

auto weigher(bool is_whole) { return is_whole ? weigh<true> : weigh<false>; }

template <int64_t kSize, bool kIsWhole>
HWY_FLATTEN void finish(Rows<float> sums, int64_t rows, int64_t columns, const float* steps,
                        float step, StoredRows<float> result) {
  for (int64_t row = 0; row < rows; ++row) {
    const auto at = [from = sums.row(row), factor = steps[row] * step](int64_t i) HWY_ATTR {
      const Vec sum = load(from + i);
      return (kIsWhole ? hn::ConvertTo(kFloats, hn::BitCast(kInts, sum)) : sum) * splat(factor);
    };
    for_each_vector<kVectorBytes / kSize>(columns, [&](int64_t i, int64_t count) HWY_ATTR {
      store_bytes(
          kSize == 2 ? narrow_to_bfloat16(at(i), at(i + kLanes)) : hn::BitCast(kBytes, at(i)),
          result.row(row) + i * kSize, count * kSize);
    });
  }
}

auto finisher(bool is_whole, int64_t size) {
  return is_whole ? finish<4, true> : size == 4 ? finish<4, false> : finish<2, false>;
}

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE::narrow_head
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {
namespace {

/// With room for a pair of vectors at the end. An odd number of lines spreads rows over the cache.
int64_t row_stride(int64_t bytes) { return round_up(bytes, 2 * kCacheLine) | kCacheLine; }

constexpr float kMostValue = 8000;

/// What queries and keys are rounded to, so that their sums stay within 32 bits.
float most_in_scores(HeadShape shape) {
  return std::floor(std::sqrt(0x1p30F / static_cast<float>(std::max<int64_t>(shape.depth, 2))));
}

}  // namespace

NarrowHead::Packed::Packed(const Tile& tile, int64_t depth, int64_t columns)
    : layout(round_up(2 * depth, tile.step) / 4, columns) {}

Rows<float> NarrowHead::Packed::vector_at(const Tile& tile, int64_t column) const {
  if (tile.is_amx()) return {data + column * layout.depth(), lanes()};
  const int64_t panel = std::min(column / layout.width_of(0), layout.count() - 1);
  return {data + layout.offset_of(panel) + column - layout.columns_of(panel).begin,
          layout.width_of(panel)};
}

NarrowHead::NarrowHead(const Tile& tile, HeadShape shape, std::byte* scratch)
    : tile_(tile),
      shape_(shape),
      keys_(tile, shape.depth, shape.keys),
      values_(tile, shape.keys, shape.width),
      staged_{nullptr, row_stride(2 * std::max(shape.depth, shape.width))},
      scores_{nullptr, row_stride(4 * shape.keys) / 4},
      sums_{nullptr, row_stride(4 * shape.width) / 4} {
  const auto place = [&]<class T>(T*& data, int64_t count) {
    data = scratch != nullptr ? reinterpret_cast<T*>(scratch + bytes_) : nullptr;
    bytes_ += round_up(count * sizeof(T), kCacheLine);
  };
  place(keys_.data, keys_.layout.size());
  place(values_.data, values_.layout.size());
  place(staged_.data, kMostTileRows * staged_.stride);
  place(scores_.data, tile.most_rows * scores_.stride);
  place(sums_.data, tile.most_rows * sums_.stride);
}

size_t NarrowHead::scratch_bytes(const Tile& tile, HeadShape shape) {
  return NarrowHead(tile, shape, nullptr).bytes_;
}

NarrowHead::NarrowHead(const Tile& tile, HeadShape shape, StoredRows<const float> keys,
                       StoredRows<const float> values, void* scratch)
    : NarrowHead(tile, shape, static_cast<std::byte*>(scratch)) {
  if (is_whole()) {
    const auto step_for = SMALTI_DISPATCH(narrow_head::step_for);
    keys_.step = step_for(keys.floats(), shape.keys, shape.depth, most_in_scores(shape));
    values_.step = step_for(values.floats(), shape.keys, shape.width, kMostValue);
  }
  const int64_t vector = lanes();
  for (int64_t first = 0; first < shape.keys; first += vector) {
    stage(keys.from(first, 0), shape.keys - first, shape.depth, keys_.step, vector);
    const Rows<float> to = keys_.vector_at(tile, first);
    copy_matrix(4, staged_.data, {1, staged_.stride / 4}, to.data, {to.stride, 1},
                keys_.layout.depth(), vector);
  }
  const auto interleave = SMALTI_DISPATCH(narrow_head::interleave);
  for (int64_t pair = 0; pair < values_.layout.depth(); pair += kMostTileRows / 2) {
    const int64_t pairs = std::min(kMostTileRows / 2, values_.layout.depth() - pair);
    stage(values.from(2 * pair, 0), shape.keys - 2 * pair, shape.width, values_.step, 2 * pairs);
    for (int64_t column = 0; column < shape.width; column += vector)
      interleave(staged_.from(0, 2 * column), pairs, values_.vector_at(tile, column).from(pair, 0));
  }
}

void NarrowHead::stage(StoredRows<const float> x, int64_t rows, int64_t columns, float step,
                       int64_t count) const {
  const auto convert = SMALTI_DISPATCH(narrow_head::stager)(is_whole(), x.size);
  rows = std::min(rows, count);
  convert(x, rows, columns, step, staged_);
  std::fill(staged_.row(rows), staged_.row(count), std::byte{});
}

void NarrowHead::multiply(Rows<std::byte> a, int64_t rows, const Packed& b,
                          Rows<float> sums) const {
  static constexpr int64_t kOneTap[] = {0};
  const TileScope scope(tile_);
  TileCall call = {.a = a.data,
                   .stride = a.stride,
                   .parts = 1,
                   .taps = kOneTap,
                   .row_bytes = 4 * b.layout.depth(),
                   .rows = rows,
                   .ahead = a.data};
  for (int64_t panel = 0; panel < b.layout.count(); ++panel) {
    call.b = reinterpret_cast<const std::byte*>(b.data + b.layout.offset_of(panel));
    call.sums = sums.data + b.layout.columns_of(panel).begin;
    call.sums_gap = sums.stride - b.layout.width_of(panel);
    tile_.run[b.layout.width_of(panel) / lanes() - 1](call);
  }
}

Rows<float> NarrowHead::score(StoredRows<const float> queries, int64_t rows) {
  if (is_whole()) {
    const auto stage_by_row = SMALTI_DISPATCH(narrow_head::stage_queries);
    stage_by_row(queries.floats(), rows, shape_.depth, most_in_scores(shape_), steps_, staged_);
  } else {
    stage(queries, rows, shape_.depth, 1, rows);
    std::fill_n(steps_, rows, 1.0F);
  }
  multiply(staged_, rows, keys_, scores_);
  return scores_;
}

void NarrowHead::mix(float scale, bool zeroes_masked_rows, StoredRows<float> result, int64_t rows) {
  const auto weigh = SMALTI_DISPATCH(narrow_head::weigher)(is_whole());
  weigh(scores_, rows, shape_.keys, scale * keys_.step, steps_);
  for (int64_t row = 0; zeroes_masked_rows && !is_whole() && row < rows; ++row) {
    if (!std::isnan(steps_[row])) continue;
    std::fill_n(scores_.row(row), values_.layout.depth(), 0.0F);
    steps_[row] = 0;
  }
  multiply({reinterpret_cast<std::byte*>(scores_.data), 4 * scores_.stride}, rows, values_, sums_);
  const auto finish = SMALTI_DISPATCH(narrow_head::finisher)(is_whole(), result.size);
  finish(sums_, rows, shape_.width, steps_, values_.step, result);
}

}  // namespace smalti::kernels
#endif
