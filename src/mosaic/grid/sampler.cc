#include "mosaic/grid/sampler.h"

#include <algorithm>
#include <cstring>

#include "image/lab.h"

namespace smalti::mosaic {
namespace {

static_assert(Colour::kScale == image::Lab::kScale && Colour::kScale == kCostScale);

struct Point {
  int32_t x, y;
};

/// Halves the points across their longer side until there is a part for each of these blocks, and
/// calls take(block, part).
template <class Take>
void cut_into_blocks(std::span<Point> points, Range blocks, const Take& take) {
  if (points.empty()) return;
  if (blocks.size() == 1) return take(blocks.begin, points);
  const auto extent = [&](int32_t Point::*axis) {
    const auto [low, high] = std::ranges::minmax(points, {}, axis);
    return high.*axis - low.*axis;
  };
  const bool wide = extent(&Point::x) > extent(&Point::y);
  const size_t half = points.size() / 2;
  std::ranges::nth_element(points, points.begin() + half, {},
                           [wide](Point p) { return wide ? p.x << 16 | p.y : p.y << 16 | p.x; });
  const int64_t middle = blocks.begin + blocks.size() / 2;
  cut_into_blocks(points.first(half), {blocks.begin, middle}, take);
  cut_into_blocks(points.subspan(half), {middle, blocks.end}, take);
}

void gather_rgb(const uint8_t* rgb, const int32_t* offsets, Bundle& out) {
  for (int channel = 0; channel < 3; ++channel) {
    for (int lane = 0; lane < kLanes; ++lane) {
      out.channels[channel][lane] =
          static_cast<int16_t>(rgb[offsets[lane] + channel] * Colour::kScale);
    }
  }
}

/// Looking up straight into vector lanes, and storing only those, halves the time.
void gather_lab(const image::LabTables& tables, const uint8_t* rgb, const int32_t* offsets,
                Bundle& out) {
  constexpr int kHalf = kLanes / 2;
  using Half = int16_t __attribute__((vector_size(2 * kHalf)));
  uint64_t xyz[kLanes];
#pragma GCC unroll 16
  for (int lane = 0; lane < kLanes; ++lane) xyz[lane] = image::to_xyz(tables, rgb + offsets[lane]);
  Half curves[3][2] = {};
#pragma GCC unroll 16
  for (int lane = 0; lane < kLanes; ++lane) {
#pragma GCC unroll 3
    for (int field = 0; field < 3; ++field) {
      curves[field][lane / kHalf][lane % kHalf] = image::curve_of(tables, xyz[lane], field);
    }
  }
  std::memcpy(&out, curves, sizeof out);
}

void finish_lab(Bundle& bundle) {
  for (int lane = 0; lane < kLanes; ++lane) {
    const auto [x, y, z] = bundle.at(lane);
    const auto [l, a, b] = image::from_curves(x, y, z);
    bundle.set(lane, {l, a, b});
  }
}

}  // namespace

Sampler::Sampler(Outline outline, Metric metric) : outline_(std::move(outline)), metric_(metric) {
  std::vector<Point> points;
  for (int32_t y = 0; y < outline_.size().height; ++y) {
    for (const Range run : outline_.row(y)) {
      for (auto x = static_cast<int32_t>(run.begin); x < run.end; ++x) points.push_back({x, y});
    }
  }
  samples_ = std::ssize(points);
  depth_ = ceil_div(samples_, kBlocks);
  offsets_.resize(bundles() * kLanes);
  masks_.resize(bundles());
  cut_into_blocks(points, {0, kBlocks}, [&](int64_t block, std::span<const Point> part) {
    int64_t bundle = block / kLanes * depth_;
    for (const auto [x, y] : part) {
      offsets_[bundle * kLanes + block % kLanes] = (y * outline_.size().width + x) * 3;
      masks_[bundle++].lanes[block % kLanes] = -1;
    }
  });
}

void Sampler::convert(const uint8_t* rgb, Bundle* pixels) const {
  const image::LabTables& tables = image::lab_tables();
  const int32_t* offsets = offsets_.data();
  for (Bundle& bundle : std::span(pixels, bundles())) {
    metric_ == Metric::kRgb ? gather_rgb(rgb, offsets, bundle)
                            : gather_lab(tables, rgb, offsets, bundle);
    offsets += kLanes;
  }
  if (metric_ == Metric::kRgb) return;
  for (Bundle& bundle : std::span(pixels, bundles())) finish_lab(bundle);
}

void Sampler::summarise(const Bundle* pixels, Bundle* blocks, Bundle& segments) const {
  current_sums().summarise(pixels, masks_.data(), depth_, blocks, segments);
  if (metric_ != Metric::kCiede2000) return;
  current_sums().find_extents(pixels, masks_.data(), depth_, blocks + kSegments);
  for (const int channel : {1, 2}) std::ranges::fill(segments.channels[channel], 0);
}

void Sampler::restrict(const Region& shown, Query& query, std::vector<LaneMask>& storage) const {
  std::ranges::fill(query.segment_mask.lanes, -1);
  query.block_masks.fill(query.segment_mask);
  query.pixel_masks = masks_.data();
  query.present = (1U << kSegments) - 1;
  query.samples = samples_;
  if (shown.size() == outline_.size()) return;

  storage = masks_;
  query.pixel_masks = storage.data();
  query.present = 0;
  const auto width = static_cast<int32_t>(outline_.size().width);
  for (int64_t bundle = 0; bundle < bundles(); ++bundle) {
    const int64_t segment = bundle / depth_;
    for (int lane = 0; lane < kLanes; ++lane) {
      if (masks_[bundle].lanes[lane] == 0) continue;
      const int32_t pixel = offsets_[bundle * kLanes + lane] / 3;
      const int32_t x = pixel % width, y = pixel / width;
      if (x >= shown.x.begin && x < shown.x.end && y >= shown.y.begin && y < shown.y.end) {
        query.present |= 1U << segment;
        continue;
      }
      storage[bundle].lanes[lane] = 0;
      query.block_masks[segment].lanes[lane] = 0;
      query.segment_mask.lanes[segment] = 0;
      --query.samples;
    }
  }
}

}  // namespace smalti::mosaic
