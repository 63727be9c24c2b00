#include "mosaic/search/sums.h"

#include "mosaic/search/bounds.h"

#include "kernels/target.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "mosaic/search/sums.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace smalti::mosaic::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using D16 = hn::CappedTag<int16_t, kLanes>;
using D32 = hn::Repartition<int32_t, D16>;
using DF = hn::Repartition<float, D16>;
using V16 = hn::Vec<D16>;
using V32 = hn::Vec<D32>;

constexpr int kWidth = hn::MaxLanes(D16());
constexpr int kAhead = 1536;

HWY_INLINE V16 load(const Bundle& bundle, int channel, int lane) {
  return hn::Load(D16(), &bundle.channels[channel][lane]);
}

HWY_INLINE int32_t total(V32 sums) { return hn::GetLane(hn::SumOfLanes(D32(), sums)); }

/// For values from 0 to 2^23, where adding that much leaves no bits for a fraction. NearestInt
/// would spend twice as long on guarding against overflow.
HWY_INLINE V32 rounded(hn::Vec<DF> values) {
  const auto shifter = hn::Set(DF(), 0x1p23F);
  return hn::BitCast(D32(), (values + shifter) ^ shifter);
}

/// The rounded lengths of vectors that lie in the pairs of lanes of `xy` and `z0`.
HWY_INLINE V32 lengths(V16 xy, V16 z0) {
  V32 rest = hn::Zero(D32());
  V32 squares = hn::ReorderWidenMulAccumulate(D32(), xy, xy, rest, rest);
  squares = hn::ReorderWidenMulAccumulate(D32(), z0, z0, squares, rest);
  return rounded(hn::Sqrt(hn::ConvertTo(DF(), hn::RearrangeToOddPlusEven(squares, rest))));
}

HWY_INLINE V32 add_distances(V32 sums, const Bundle& a, const Bundle& b, const LaneMask& mask) {
  const D16 d;
#pragma GCC unroll 2
  for (int lane = 0; lane < kLanes; lane += kWidth) {
    const V16 counts = hn::Load(d, &mask.lanes[lane]);
    const V16 x = (load(a, 0, lane) - load(b, 0, lane)) & counts;
    const V16 y = (load(a, 1, lane) - load(b, 1, lane)) & counts;
    const V16 z = (load(a, 2, lane) - load(b, 2, lane)) & counts;
    sums = sums + lengths(hn::InterleaveLower(d, x, y), hn::InterleaveLower(d, z, hn::Zero(d))) +
           lengths(hn::InterleaveUpper(d, x, y), hn::InterleaveUpper(d, z, hn::Zero(d)));
  }
  return sums;
}

int32_t sum_euclidean(const Bundle* a, const Bundle* b, const LaneMask* masks, int64_t count) {
  V32 sums = hn::Zero(D32());
  for (const Bundle* end = a + count; a != end; ++a, ++b, ++masks) {
    // The tiles come from far caches. A bundle is a line and a half.
    __builtin_prefetch(reinterpret_cast<const char*>(b) + kAhead);
    __builtin_prefetch(reinterpret_cast<const char*>(b) + kAhead + 64);
    sums = add_distances(sums, *a, *b, *masks);
  }
  return total(sums);
}

uint32_t to_bundles(const Bundle& one, const LaneMask& mask, const Bundle* others, uint32_t chosen,
                    int32_t most, int32_t* out) {
  uint32_t within = 0;
  for (; chosen != 0; chosen &= chosen - 1) {
    const int lane = __builtin_ctz(chosen);
    out[lane] = total(add_distances(hn::Zero(D32()), one, others[lane], mask));
    within |= static_cast<uint32_t>(out[lane] <= most) << lane;
  }
  return within;
}

/// The compiler vectorises this from the shared definition.
int32_t sum_ciede2000(const Bundle* a, const Bundle* b, const LaneMask* masks, int64_t count) {
  int32_t sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    for (int lane = 0; lane < kLanes; ++lane) {
      sum += ciede2000(a[i].at(lane), b[i].at(lane)) & masks[i].lanes[lane];
    }
  }
  return sum;
}

int32_t sum_least_ciede2000(const Bundle* a, const Bundle* b, const LaneMask* masks,
                            int64_t count) {
  int32_t sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    for (int lane = 0; lane < kLanes; ++lane) {
      sum += least_ciede2000(a[i].at(lane), a[i + kSegments].at(lane), b[i].at(lane),
                             b[i + kSegments].at(lane)) &
             masks[i].lanes[lane];
    }
  }
  return sum;
}

void find_extents(const Bundle* pixels, const LaneMask* masks, int64_t depth, Bundle* extents) {
  for (int segment = 0; segment < kSegments; ++segment) {
    int32_t off_grey[kLanes] = {}, squared_chroma[kLanes] = {}, blue[kLanes] = {};
    for (const Bundle* end = pixels + depth; pixels != end; ++pixels, ++masks) {
      for (int lane = 0; lane < kLanes; ++lane) {
        const auto [l, a, b] = pixels->at(lane);
        const int32_t counts = masks->lanes[lane];
        off_grey[lane] = HWY_MAX(off_grey[lane], std::abs(l - 50 * Colour::kScale) & counts);
        squared_chroma[lane] = HWY_MAX(squared_chroma[lane], (a * a + b * b) & counts);
        blue[lane] = HWY_MIN(blue[lane], b & counts);
      }
    }
    for (int lane = 0; lane < kLanes; ++lane) {
      extents[segment].set(lane, extent_from(off_grey[lane], squared_chroma[lane], blue[lane]));
    }
  }
}

template <bool kIsRange>
HWY_INLINE uint32_t to_signatures(const Signature& one, const Signatures& low,
                                  const Signatures& high, int32_t most, int32_t* out) {
  const D16 d;
  const hn::Half<D16> half;
  uint32_t within = 0;
  for (int lane = 0; lane < kLanes; lane += kWidth) {
    hn::Vec<DF> squares[2] = {hn::Zero(DF()), hn::Zero(DF())};
#pragma GCC unroll 3
    for (int channel = 0; channel < 3; ++channel) {
      V16 furthest = hn::Zero(d);
#pragma GCC unroll 2
      for (int view = 0; view < Signature::kViews; ++view) {
        V16 apart = hn::Zero(d);
#pragma GCC unroll 4
        for (int part = 0; part < Signature::kParts; ++part) {
          const int number = (channel * Signature::kViews + view) * Signature::kParts + part;
          const V16 value = hn::Set(d, one.numbers[number]);
          V16 nearest = hn::Load(d, &low.numbers[number][lane]);
          if (kIsRange) {
            nearest = hn::Min(hn::Max(value, nearest), hn::Load(d, &high.numbers[number][lane]));
          }
          apart = apart + hn::Abs(value - nearest);
        }
        furthest = hn::Max(furthest, apart);
      }
      const auto first = hn::ConvertTo(DF(), hn::PromoteTo(D32(), hn::LowerHalf(half, furthest)));
      const auto second = hn::ConvertTo(DF(), hn::PromoteTo(D32(), hn::UpperHalf(half, furthest)));
      squares[0] = squares[0] + first * first;
      squares[1] = squares[1] + second * second;
    }
#pragma GCC unroll 2
    for (int side = 0; side < 2; ++side) {
      const int first = lane + side * kWidth / 2;
      const V32 distances = rounded(hn::Sqrt(squares[side]));
      hn::StoreU(distances, D32(), out + first);
      uint8_t bits[8];
      hn::StoreMaskBits(D32(), hn::Not(distances > hn::Set(D32(), most)), bits);
      within |= uint32_t{bits[0]} << first;
    }
  }
  return within;
}

uint32_t to_ranges(const Signature& one, const Signatures& low, const Signatures& high,
                   int32_t most, int32_t* out) {
  return &low == &high ? to_signatures<false>(one, low, high, most, out)
                       : to_signatures<true>(one, low, high, most, out);
}

void summarise(const Bundle* pixels, const LaneMask* masks, int64_t depth, Bundle* blocks,
               Bundle& segments) {
  const hn::Rebind<int16_t, D32> narrow;
  const float share = 1.0F / static_cast<float>(depth);
  for (int segment = 0; segment < kSegments; ++segment, pixels += depth, masks += depth) {
    for (int channel = 0; channel < 3; ++channel) {
      V32 whole = hn::Zero(D32());
      for (int lane = 0; lane < kLanes; lane += kWidth / 2) {
        V32 sums = hn::Zero(D32());
        for (int64_t i = 0; i < depth; ++i) {
          sums = sums + hn::PromoteTo(D32(), hn::Load(narrow, &pixels[i].channels[channel][lane]) &
                                                 hn::Load(narrow, &masks[i].lanes[lane]));
        }
        const V32 means = hn::NearestInt(hn::ConvertTo(DF(), sums) * hn::Set(DF(), share));
        hn::Store(hn::DemoteTo(narrow, means), narrow, &blocks[segment].channels[channel][lane]);
        whole = whole + sums;
      }
      segments.channels[channel][segment] =
          static_cast<int16_t>(lrintf(static_cast<float>(total(whole)) * (share / kLanes)));
    }
  }
}

}  // namespace

Sums all_sums() {
  return {sum_euclidean, sum_ciede2000, sum_least_ciede2000, to_ranges,
          to_bundles,    summarise,     find_extents};
}

}  // namespace smalti::mosaic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::mosaic {

Sums current_sums() { return SMALTI_DISPATCH(all_sums)(); }

}  // namespace smalti::mosaic
#endif
