#include "kernels/peak.h"

#include "base/clock.h"
#include "base/os/memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/peak.cc"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

/// The shortest of several calls. Volatile values keep the compiler from removing the work.
template <class Work>
double best_seconds(int attempts, Work work) {
  double best = 1e9;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    const double start = now();
    [[maybe_unused]] const volatile float kept = hn::GetLane(hn::SumOfLanes(kFloats, work()));
    best = std::min(best, now() - start);
  }
  return best;
}

double peak_flops() {
  constexpr int kChains = kRegisters * 3 / 4;
  constexpr int kRounds = 500'000;
  const volatile float half = 0.5F;
  return 2.0 * kLanes * kChains * kRounds / best_seconds(20, [&]() HWY_ATTR {
           const Vec factor = splat(half);
           Vec chains[kChains];
           SMALTI_UNROLL
           for (Vec& chain : chains) chain = splat(half);
           for (int round = 0; round < kRounds; ++round) {
             SMALTI_UNROLL
             for (Vec& chain : chains) chain = hn::MulAdd(chain, factor, factor);
           }
           Vec total = factor;
           SMALTI_UNROLL
           for (const Vec& chain : chains) total = total + chain;
           return total;
         });
}

double memory_bandwidth() {
  constexpr int64_t kCount = 64 << 20;
  const Memory block = Memory::resident(kCount * sizeof(float));
  const float* data = block.data<float>();
  std::fill_n(block.data<float>(), kCount, 1.0F);
  return static_cast<double>(block.size()) / best_seconds(3, [&]() HWY_ATTR {
           Vec bits = splat(0);
           for (int64_t i = 0; i < kCount; i += kLanes) bits = hn::Or(bits, load(data + i));
           return bits;
         });
}

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

double peak_flops() { return SMALTI_DISPATCH(peak_flops)(); }

double memory_bandwidth() { return SMALTI_DISPATCH(memory_bandwidth)(); }

}  // namespace smalti::kernels
#endif
