#include "kernels/low_precision/packing.h"

#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/low_precision/packing.cc"
#include <hwy/foreach_target.h>

#include "kernels/low_precision/stored-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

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

Vec step_for_bytes(Rows<const float> weights, int64_t depth) {
  Vec most = splat(1e-35F);
  Vec poison = splat(0);
  for (int64_t k = 0; k < depth; ++k) {
    most = hn::Max(most, hn::Abs(load(weights.row(k))));
    poison = hn::MulAdd(load(weights.row(k)), splat(0), poison);
  }
  return most / splat(127) + poison;
}

void round_weights(Rows<float> weights, int64_t depth, int64_t channels,
                   const Quantization& quantization, float* steps) {
  if (!quantization.rounds_weights) return store(splat(1), steps);
  const Vec step = quantization.weights == WeightKind::kQuads ? step_for_quads(weights, depth)
                                                              : step_for_bytes(weights, depth);
  const Vec inverse = splat(1) / step;
  store(step, steps);
  // Rounding leans against the errors so far. They then nearly cancel where inputs share a sign, as
  // after a ReLU, which halves ResNet's error. Neighbouring pixels are alike, so it also leans
  // against those of the channel's earlier taps, which leaves a quarter of a 3x3 kernel's error.
  // Where the inputs' sizes are known, errors count by them, so that the sums have no bias.
  const float* typical = quantization.typical_input;
  Vec error = splat(0);
  Vec lean = splat(0);
  std::vector<float> channel_errors(channels < depth ? channels * kLanes : 0);
  for (int64_t k = 0, channel = 0; k < depth;
       ++k, channel = channel + 1 < channels ? channel + 1 : 0) {
    if (k % 4 == 0) lean = error * splat(0.1F);
    const Vec exact = load(weights.row(k)) * inverse;
    const Vec of_channel = k < channels ? splat(0) : load(&channel_errors[channel * kLanes]);
    const Vec size = splat(typical != nullptr ? typical[channel] : 1);
    const Vec rounded =
        hn::Round(exact + clamp(lean * size + of_channel, splat(-0.24F), splat(0.24F)));
    store(rounded, weights.row(k));
    if (channels < depth) store(of_channel + (exact - rounded), &channel_errors[channel * kLanes]);
    error += (exact - rounded) * size;
  }
}

void pack_whole(Rows<const float> weights, int64_t depth, const Tile& tile,
                const PackedVector& to) {
  const int bits = static_cast<int>(8 * tile.bytes());
  const bool is_centred = tile.levels == Levels::kCentred;
  Ints total = hn::Zero(kInts);
  for (int64_t row = 0, k = 0; row < to.rows; ++row) {
    Ints lanes = hn::Zero(kInts);
    for (int shift = 0; shift < 32 && k < depth; shift += bits, ++k) {
      const Ints whole = nearest(load(weights.row(k)));
      total += whole;
      lanes |= hn::ShiftLeftSame(whole & hn::Set(kInts, (1 << bits) - 1), shift);
    }
    if (is_centred) lanes ^= hn::BitCast(kInts, hn::Set(kBytes, 128));
    store(hn::BitCast(kFloats, lanes), to.weights.row(row));
  }
  // The sums are there to take A's zero out, which centred levels have lost already.
  store(is_centred ? splat(0) : hn::ConvertTo(kFloats, total), to.header.row(1));
}

void pack_bfloat16([[maybe_unused]] Rows<const float> weights, [[maybe_unused]] int64_t depth,
                   [[maybe_unused]] const PackedVector& to) {
#if HWY_TARGET == HWY_AVX3
  // Each lane takes its column's number from both halves.
  const Ints pairs = hn::Iota(kInts, 0) * hn::Set(kInts, 0x10001) + hn::Set(kInts, 16 << 16);
  const auto row_of = [&](int64_t k)
                          HWY_ATTR { return k < depth ? load(weights.row(k)) : splat(0); };
  for (int64_t row = 0; row < to.rows; ++row) {
    const Bytes halves = narrow_to_bfloat16(row_of(2 * row), row_of(2 * row + 1));
    _mm512_storeu_si512(to.weights.row(row), _mm512_permutexvar_epi16(pairs.raw, halves.raw));
  }
  store(splat(1), to.header.data);
#endif
}

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

void round_weights(Rows<float> weights, int64_t depth, int64_t channels,
                   const Quantization& quantization, float* steps) {
  SMALTI_DISPATCH(round_weights)(weights, depth, channels, quantization, steps);
}

void pack_whole(Rows<const float> weights, int64_t depth, const Tile& tile,
                const PackedVector& to) {
  SMALTI_DISPATCH(pack_whole)(weights, depth, tile, to);
}

void pack_bfloat16(Rows<const float> weights, int64_t depth, const PackedVector& to) {
  SMALTI_DISPATCH(pack_bfloat16)(weights, depth, to);
}

}  // namespace smalti::kernels
#endif
