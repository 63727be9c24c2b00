#include "kernels/low_precision/amx.h"

#include "kernels/low_precision/finishing.h"

namespace smalti::kernels {

#ifdef __x86_64__
namespace {

constexpr int64_t kAmxRows = 16;
constexpr int64_t kAmxBytes = 64;

struct alignas(64) AmxShapes {
  uint8_t palette = 1;
  std::array<uint8_t, 15> reserved{};
  std::array<uint16_t, 16> bytes = {64, 64, 64, 64, 64, 64, 64, 64};
  std::array<uint8_t, 16> rows = {16, 16, 16, 16, 16, 16, 16, 16};
};

// Registers 0 to 3 hold sums, 4 and 5 A, and 6 and 7 B. GCC 12's intrinsics take no template
// arguments, and do not say that they touch memory.
template <int kTo>
void load_block(const std::byte* from, int64_t stride, bool stays_in_l1) {
  if (stays_in_l1) {  // NOLINT(bugprone-branch-clone): it does not read assembly.
    asm volatile("tileloadd (%0,%1), %%tmm%c2" ::"r"(from), "r"(stride), "n"(kTo) : "memory");
  } else {
    asm volatile("tileloaddt1 (%0,%1), %%tmm%c2" ::"r"(from), "r"(stride), "n"(kTo) : "memory");
  }
}

template <bool kIsBfloat16, int kDown, int kAcross>
void multiply_blocks() {
  constexpr int kSums = 2 * kDown + kAcross;
  if constexpr (kIsBfloat16) {  // NOLINT(bugprone-branch-clone)
    asm volatile("tdpbf16ps %%tmm%c0, %%tmm%c1, %%tmm%c2" ::"n"(6 + kAcross), "n"(4 + kDown),
                 "n"(kSums));
  } else {
    asm volatile("tdpbusd %%tmm%c0, %%tmm%c1, %%tmm%c2" ::"n"(6 + kAcross), "n"(4 + kDown),
                 "n"(kSums));
  }
}

template <int kDown, int kAcross>
void store_block(float* sums, int64_t width) {
  asm volatile("tilestored %%tmm%c2, (%0,%1)" ::"r"(sums + (kDown * width + kAcross) * kAmxRows),
               "r"(width * 4), "n"(2 * kDown + kAcross)
               : "memory");
}

/// One or two blocks down, and one or two across from the panel's vector `first`.
template <bool kIsBfloat16, bool kIsTall, bool kIsWide>
void run_blocks(TileCall& call, int64_t first, int64_t width, int64_t tap_bytes,
                int64_t rows_to_finish) {
  const int64_t stride = call.stride;
  const int64_t vector_bytes = call.row_bytes * kAmxRows;
  const bool keeps_a = tap_bytes <= 1280;
  const std::byte* b = call.b + first * vector_bytes;
  const std::byte* ahead = call.ahead;
  asm volatile("tilezero %tmm0; tilezero %tmm1; tilezero %tmm2; tilezero %tmm3");
  for (const int64_t tap : call.taps) {
    for (const std::byte *a = call.a + tap, *end = a + tap_bytes; a < end; a += kAmxBytes) {
      load_block<4>(a, stride, keeps_a);
      load_block<6>(b, kAmxBytes, false);
      multiply_blocks<kIsBfloat16, 0, 0>();
      if (kIsWide) load_block<7>(b + vector_bytes, kAmxBytes, false);
      if (kIsWide) multiply_blocks<kIsBfloat16, 0, 1>();
      if (kIsTall) load_block<5>(a + kAmxRows * stride, stride, keeps_a);
      if (kIsTall) multiply_blocks<kIsBfloat16, 1, 0>();
      if (kIsTall && kIsWide) multiply_blocks<kIsBfloat16, 1, 1>();
      b += kAmxRows * kAmxBytes;
      for (int64_t at = 0; at < call.ahead_step; at += 64) __builtin_prefetch(ahead + at, 0, 2);
      ahead += call.ahead_step;
      if (call.earlier != nullptr) call.earlier->finish(rows_to_finish);
    }
  }
  call.ahead = ahead;
  float* sums = call.sums + first * kAmxRows;
  store_block<0, 0>(sums, width);
  if (kIsWide) store_block<0, 1>(sums, width);
  if (kIsTall) store_block<1, 0>(sums, width);
  if (kIsTall && kIsWide) store_block<1, 1>(sums, width);
}

template <bool kIsBfloat16, int kVectors>
void run_amx(TileCall& call) {
  const auto steps = static_cast<int>((kVectors + 1) / 2 * call.row_bytes / kAmxBytes);
  const int to_finish = steps >= 4 ? 8 : steps >= 2 ? 16 : 32;
  for (int first = 0; first < kVectors; first += 2) {
    const bool is_wide = first + 1 < kVectors;
    const auto run =
        call.rows > kAmxRows
            ? (is_wide ? run_blocks<kIsBfloat16, true, true> : run_blocks<kIsBfloat16, true, false>)
            : (is_wide ? run_blocks<kIsBfloat16, false, true>
                       : run_blocks<kIsBfloat16, false, false>);
    run(call, first, kVectors * kAmxRows + call.sums_gap,
        call.taps.size() == 1 ? call.row_bytes : call.row_bytes / std::ssize(call.taps), to_finish);
  }
}

template <bool kIsBfloat16>
constexpr std::array kAmxCalls = {run_amx<kIsBfloat16, 1>, run_amx<kIsBfloat16, 2>,
                                  run_amx<kIsBfloat16, 3>, run_amx<kIsBfloat16, 4>};

}  // namespace

Tile amx_tile(WeightKind weights) {
  // The unit could do 32 and 16, but one operand comes from L2.
  if (weights == WeightKind::kBfloat16)
    return {"amx bfloat16", weights, 10, kAmxRows, kMostTileRows, kAmxBytes, kAmxCalls<true>};
  return {"amx", weights, 20, kAmxRows, kMostTileRows, kAmxBytes, kAmxCalls<false>};
}
#endif

TileScope::TileScope(const Tile& tile) : is_amx_(tile.is_amx()) {
#ifdef __x86_64__
  static constexpr AmxShapes kShapes;
  if (is_amx_) asm volatile("ldtilecfg %0" ::"m"(kShapes));
#endif
}

TileScope::~TileScope() {
#ifdef __x86_64__
  if (is_amx_) asm volatile("tilerelease");
#endif
}

}  // namespace smalti::kernels
