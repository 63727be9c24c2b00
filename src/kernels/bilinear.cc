#include "kernels/bilinear.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/bilinear.cc"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

/// Along one axis, the pixels on either side of some points. Those that stand for zeros lie inside
/// too, and weigh nothing.
struct Neighbours {
  HWY_INLINE Neighbours(const Bilinear& how, Vec coordinates, int64_t length) {
    const Vec one = splat(1), half = splat(0.5F), size = splat(static_cast<float>(length));
    const Vec given = how.aligns_corners ? (coordinates + one) * half * (size - one)
                                         : ((coordinates + one) * size - one) * half;
    const Vec at = hn::IfThenElse(given > splat(-1), hn::Min(given, size), splat(-1));  // or NaN
    const Vec first = hn::Floor(at);
    for (int i = 0; i < 2; ++i) {
      const Vec position = i == 0 ? first : first + one;
      positions[i] = clamp(position, splat(0), size - one);
      weights[i] = one - hn::Abs(at - position);
      if (!how.repeats_border)
        weights[i] = hn::IfThenElseZero(position == positions[i], weights[i]);
    }
  }

  Vec positions[2];
  Vec weights[2];
};

HWY_FLATTEN void sample_bilinear(Bilinear how, const float* image, const float* points,
                                 int64_t count, float* y) {
  for_each_vector(count, [&](int64_t first, int64_t some) HWY_ATTR {
    float pairs[2 * kLanes] = {};
    std::copy_n(points + 2 * first, 2 * some, pairs);
    Vec xs, ys;
    hn::LoadInterleaved2(kFloats, pairs, xs, ys);
    const Neighbours across(how, xs, how.width), down(how, ys, how.height);
    int32_t pixels[4][kLanes];
    float weights[4][kLanes];
    SMALTI_UNROLL
    for (int tap = 0; tap < 4; ++tap) {
      const Vec pixel = down.positions[tap / 2] * splat(static_cast<float>(how.width)) +
                        across.positions[tap % 2];
      hn::StoreU(hn::ConvertTo(kInts, pixel), kInts, pixels[tap]);
      store(down.weights[tap / 2] * across.weights[tap % 2], weights[tap]);
    }
    for (int64_t point = 0; point < some; ++point) {
      for_each_vector(how.channels, [&](int64_t channel, int64_t width) HWY_ATTR {
        Vec sum = splat(0);
        SMALTI_UNROLL
        for (int tap = 0; tap < 4; ++tap) {
          const Vec weight = splat(weights[tap][point]);
          const Vec pixel = load_first(image + pixels[tap][point] * how.channels + channel, width);
          sum += hn::IfThenElseZero(weight > splat(0), weight * pixel);  // which may be infinite
        }
        store_first(sum, y + (first + point) * how.channels + channel, width);
      });
    }
  });
}

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

void Bilinear::sample(const float* image, const float* points, int64_t count, float* y) const {
  SMALTI_DISPATCH(sample_bilinear)(*this, image, points, count, y);
}

}  // namespace smalti::kernels
#endif
