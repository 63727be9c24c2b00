#include "mosaic/grid/outline.h"

#include <algorithm>
#include <cmath>

namespace smalti::mosaic {
namespace {

/// The pixels that a range falls in, once it is scaled.
Range reach(Range range, double scale) {
  const int64_t begin = -whole_pixels(static_cast<double>(-range.begin) * scale);
  return {begin, std::max(whole_pixels(static_cast<double>(range.end) * scale), begin + 1)};
}

}  // namespace

int64_t whole_pixels(double length) { return static_cast<int64_t>(std::ceil(length - 1e-6)); }

Range overlap(Range a, Range b) {
  const int64_t begin = std::max(a.begin, b.begin);
  return {begin, std::max(begin, std::min(a.end, b.end))};
}

Outline::Outline(const Pixels& mask) : size_(mask.size) {
  for (int64_t y = 0; y < size_.height; ++y) {
    for (int64_t x = 0; x < size_.width; ++x) {
      if (!is_on(mask.at(x, y))) continue;
      if (x == 0 || !is_on(mask.at(x - 1, y))) runs_.push_back({x, x});
      ++runs_.back().end;
    }
    starts_.push_back(std::ssize(runs_));
  }
}

Outline Outline::scaled(double width, double height) const {
  Outline result;
  result.size_ = {std::max<int64_t>(whole_pixels(width), 1),
                  std::max<int64_t>(whole_pixels(height), 1)};
  std::vector<Range> found;
  for (int64_t y = 0; y < result.size_.height; ++y) {
    const Range rows =
        overlap(reach({y, y + 1}, static_cast<double>(size_.height) / height), {0, size_.height});
    found.assign(runs_.begin() + starts_[rows.begin], runs_.begin() + starts_[rows.end]);
    std::ranges::sort(found, {}, &Range::begin);
    for (const Range source : found) {
      const Range run =
          overlap(reach(source, width / static_cast<double>(size_.width)), {0, result.size_.width});
      if (std::ssize(result.runs_) > result.starts_.back() &&
          run.begin <= result.runs_.back().end) {
        result.runs_.back().end = std::max(result.runs_.back().end, run.end);
      } else {
        result.runs_.push_back(run);
      }
    }
    result.starts_.push_back(std::ssize(result.runs_));
  }
  return result;
}

bool Outline::meets(const Region& region) const {
  const Range rows = overlap(region.y, {0, size_.height});
  for (int64_t y = rows.begin; y < rows.end; ++y) {
    for (const Range run : row(y)) {
      if (overlap(run, region.x).size() > 0) return true;
    }
  }
  return false;
}

bool Outline::operator==(const Outline& other) const {
  return size_ == other.size_ && starts_ == other.starts_ &&
         std::ranges::equal(runs_, other.runs_,
                            [](Range a, Range b) { return a.begin == b.begin && a.end == b.end; });
}

}  // namespace smalti::mosaic
