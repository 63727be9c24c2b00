#include "kernels/conv/winograd_compact.h"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/conv/winograd_compact.cc"
#include <hwy/foreach_target.h>

#include "kernels/conv/winograd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace smalti::kernels::HWY_NAMESPACE {
namespace {

constexpr int kAcross = 6;
constexpr int64_t kBlockDepth = 32;
constexpr int64_t kPointStep = kCompactGroup * kLanes;
constexpr int64_t kFilterStep = 9 * kLanes;

/// One vector of columns and a few of channels, whose filters stay in L1 for all the points.
struct Block {
  const float* inputs;
  const float* filters;
  int64_t depth;
  bool is_first;
  Planes products;
  /// The next block's filters are fetched a little at each step, from their start and middle.
  const char* prefetch;
  int64_t prefetch_step;
};

/// Adds one channel's share to a row of points.
template <int kRow>
HWY_INLINE void multiply_add(const float* inputs, const float* filters,
                             Vec (&sums)[kAcross][kCompactGroup]) {
  Vec row[3];
  Vec points[kAcross];
  SMALTI_UNROLL
  for (int j = 0; j < 3; ++j) {
    const float* top = filters + j * kLanes;
    Transform<4>::filter({load(top), load(top + 3 * kLanes), load(top + 6 * kLanes)}, points);
    row[j] = points[kRow];
  }
  Transform<4>::filter(row, points);
  SMALTI_UNROLL
  for (int j = 0; j < kAcross; ++j) {
    SMALTI_UNROLL
    for (int tile = 0; tile < kCompactGroup; ++tile) {
      const Vec input = splat(inputs[j * kPointStep + tile * kLanes]);
      sums[j][tile] = hn::MulAdd(input, points[j], sums[j][tile]);
    }
  }
}

template <class Visit>
HWY_INLINE void visit_row(Vec (&sums)[kAcross][kCompactGroup], Planes planes, int row,
                          Visit visit) {
  SMALTI_UNROLL
  for (int j = 0; j < kAcross; ++j) {
    float* plane = planes.first.data + (row * kAcross + j) * planes.step;
    SMALTI_UNROLL
    for (int tile = 0; tile < kCompactGroup; ++tile) {
      visit(sums[j][tile], plane + tile * planes.first.stride);
    }
  }
}

template <int kRow>
HWY_NOINLINE void run_row(Block& block) {
  Vec sums[kAcross][kCompactGroup];
  if (block.is_first) {
    visit_row(sums, block.products, kRow, [](Vec& sum, float*) HWY_ATTR { sum = splat(0); });
  } else {
    visit_row(sums, block.products, kRow, [](Vec& sum, float* at) HWY_ATTR { sum = load(at); });
  }
  const int64_t half = block.depth * kFilterStep * 4 / 2;
  const char* prefetch = block.prefetch;
  const float* filters = block.filters;
  for (int64_t channel = 0; channel < block.depth; channel += kLanes) {
    const float* inputs =
        block.inputs + channel * kAcross * kAcross * kCompactGroup + kRow * kAcross * kPointStep;
    for (const float* end = inputs + kLanes; inputs < end; ++inputs, filters += kFilterStep) {
      __builtin_prefetch(prefetch, 0, 2);
      __builtin_prefetch(prefetch + half, 0, 2);
      prefetch += block.prefetch_step;
      multiply_add<kRow>(inputs, filters, sums);
    }
  }
  block.prefetch = prefetch;
  visit_row(sums, block.products, kRow, [](Vec sum, float* at) HWY_ATTR { store(sum, at); });
}

template <int... kRows>
void run_rows(Block& block, std::integer_sequence<int, kRows...> /*all*/) {
  (run_row<kRows>(block), ...);
}

void multiply_compact(const CompactProduct& product) {
  const int64_t depth = product.depth;
  Block block = {.products = product.products,
                 .prefetch_step = ceil_div(kFilterStep * 4 / 2, kAcross * product.groups)};
  for (int64_t column = product.columns.begin; column < product.columns.end; column += kLanes) {
    for (int64_t channel = 0; channel < depth; channel += kBlockDepth) {
      block.filters = product.filters + 9 * column * depth + channel * kFilterStep;
      block.depth = std::min(kBlockDepth, depth - channel);
      block.is_first = channel == 0;
      block.prefetch = reinterpret_cast<const char*>(block.filters + block.depth * kFilterStep);
      for (int64_t group = 0; group < product.groups; ++group) {
        block.inputs =
            product.inputs + (group * depth + channel) * kAcross * kAcross * kCompactGroup;
        block.products.first = product.products.first.from(group * kCompactGroup, column);
        run_rows(block, std::make_integer_sequence<int, kAcross>());
      }
    }
  }
}

}  // namespace
}  // namespace smalti::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalti::kernels {

void multiply_compact(const CompactProduct& product) { SMALTI_DISPATCH(multiply_compact)(product); }

}  // namespace smalti::kernels
#endif
