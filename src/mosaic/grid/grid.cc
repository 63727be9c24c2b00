#include "mosaic/grid/grid.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/limits.h"
#include "image/orientation.h"
#include "mosaic/grid/shape.h"

namespace smalti::mosaic {
namespace {

constexpr int64_t kDefaultAcross = 60;
constexpr int64_t kLongestLength = 1 << 20;
/// About what a cell takes in all of the arrays that describe it.
constexpr int64_t kBytesPerCell = 128;

int bits_of(CellShape::Flip flip) { return (flip.horizontal ? 1 : 0) | (flip.vertical ? 2 : 0); }

void check_length(std::string_view name, CellShape::Shift shift, int64_t least) {
  require(std::min(shift.x, shift.y) >= least && std::max(shift.x, shift.y) <= kLongestLength,
          "the shape's {}: expected {} to {}, but got {} and {}", name, least, kLongestLength,
          shift.x, shift.y);
}

int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

/// A range that holds the indices of all cells of this length that meet `area`.
Range indices_near(Range area, int64_t length, int64_t pair_spacing, int64_t offset) {
  return {2 * floor_div(area.begin - length - std::max<int64_t>(offset, 0), pair_spacing),
          2 * floor_div(area.end - std::min<int64_t>(offset, 0), pair_spacing) + 2};
}

Range nearest_pixels(double begin, double length) {
  const auto nearest = [](double at) { return static_cast<int64_t>(std::floor(at + 0.5)); };
  return {nearest(begin), std::max(nearest(begin + length), nearest(begin) + 1)};
}

Range within(Range range, int64_t length) {
  const int64_t begin = std::clamp<int64_t>(range.begin, 0, length - 1);
  return {begin, std::clamp(range.end, begin + 1, length)};
}

}  // namespace

Grid::Grid(Size target, const Options& options)
    : target_(target),
      steps_(options.steps),
      offset_(options.shape.offset),
      column_flip_(bits_of(options.shape.odd_columns)),
      row_flip_(bits_of(options.shape.odd_rows)) {
  const Pixels mask = mask_of(options.shape);
  for (int flip = 0; flip < kFlips; ++flip) {
    outlines_[flip] = Outline(image::Orientation{(flip & 1) != 0, (flip & 2) != 0}.turn(mask));
    first_alike_[flip] = std::ranges::find(outlines_, outlines_[flip]) - outlines_.begin();
  }
  require(outlines_[0].meets(Region::all_of(shape())),
          "the shape's mask is empty: expected some pixels above 127");
  spacing_ = options.shape.spacing.value_or(Shift{shape().width, shape().height});
  alternate_ = options.shape.alternate_spacing.value_or(spacing_);
  check_length("spacing", spacing_, 1);
  check_length("alternate spacing", alternate_, 0);
  check_length("offset", offset_, -kLongestLength);

  const int64_t given = options.cell.value_or(options.across.value_or(kDefaultAcross));
  unit_ = options.cell ? static_cast<double>(given) / static_cast<double>(shape().width)
                       : 2 * static_cast<double>(target.width) /
                             static_cast<double>(given * (spacing_.x + alternate_.x));
  const double smallest = std::min(width(steps_), height(steps_));
  if (smallest < 1 - 1e-9) {
    require(!options.cell && !options.across,
            "the smallest cells would be {:.2f} pixels of a {}x{} target, but need at least one",
            smallest, target.width, target.height);
    unit_ /= smallest;
  }
  const Size sites = extent(steps_).size();
  const double bytes = static_cast<double>(sites.width) * static_cast<double>(sites.height);
  check_limit(Limit::kTensorBytes, static_cast<int64_t>(std::min(bytes, 0x1p50)) * kBytesPerCell,
              "the grid of cells");
}

int Grid::flip_of(Site site) const {
  return first_alike_[(site.column % 2 != 0 ? column_flip_ : 0) ^
                      (site.row % 2 != 0 ? row_flip_ : 0)];
}

Grid::Shift Grid::corner(Site site) const {
  const int64_t odd_column = site.column & 1;
  const int64_t odd_row = site.row & 1;
  return {(site.column >> 1) * (spacing_.x + alternate_.x) + odd_column * alternate_.x +
              odd_row * offset_.x,
          (site.row >> 1) * (spacing_.y + alternate_.y) + odd_row * alternate_.y +
              odd_column * offset_.y};
}

Region Grid::box(Site site) const {
  return {nearest_pixels(left(site), width(site.step)),
          nearest_pixels(top(site), height(site.step))};
}

Region Grid::shown(Site site) const {
  const Region whole = box(site);
  return {within(whole.x, target_.width), within(whole.y, target_.height)};
}

Region Grid::target_at(int step) const {
  const auto length = [&](int64_t pixels) {
    return std::max<int64_t>(whole_pixels(static_cast<double>(pixels) / unit(step)), 1);
  };
  return Region::all_of({length(target_.width), length(target_.height)});
}

Region Grid::sites_near(const Region& area) const {
  return {indices_near(area.x, shape().width, spacing_.x + alternate_.x, offset_.x),
          indices_near(area.y, shape().height, spacing_.y + alternate_.y, offset_.y)};
}

Region Grid::extent(int step) const { return sites_near(target_at(step)); }

void Grid::for_each_site(int step, const Region& area, FunctionRef<void(Site)> visit) const {
  const Region target = target_at(step);
  const Region wanted = {overlap(area.x, target.x), overlap(area.y, target.y)};
  const Region near = sites_near(wanted);
  for (auto row = static_cast<int32_t>(near.y.begin); row < near.y.end; ++row) {
    for (auto column = static_cast<int32_t>(near.x.begin); column < near.x.end; ++column) {
      const Site site = {step, row, column};
      const auto [x, y] = corner(site);
      const Region inside = {{wanted.x.begin - x, wanted.x.end - x},
                             {wanted.y.begin - y, wanted.y.end - y}};
      if (overlap(inside.x, {0, shape().width}).size() > 0 &&
          outline(flip_of(site)).meets(inside)) {
        visit(site);
      }
    }
  }
}

void Grid::add_first_sites(std::vector<Site>& sites) const {
  for_each_site(0, target_at(0), [&](Site site) { sites.push_back(site); });
}

void Grid::add_children(Site parent, std::vector<Site>& sites) const {
  const auto [x, y] = corner(parent);
  const Region area = {{2 * x, 2 * (x + shape().width)}, {2 * y, 2 * (y + shape().height)}};
  for_each_site(parent.step + 1, area, [&](Site child) {
    if (overlaps(parent, child)) sites.push_back(child);
  });
}

bool Grid::overlaps(Site parent, Site child) const {
  const int64_t right = corner(child).x - 2 * corner(parent).x;
  const int64_t down = corner(child).y - 2 * corner(parent).y;
  const Outline& large = outline(flip_of(parent));
  const Outline& small = outline(flip_of(child));
  for (int64_t y = 0; y < shape().height; ++y) {
    const int64_t row = (y + down) >> 1;
    for (const Range run : small.row(y)) {
      const Range halved = {(run.begin + right) >> 1, (run.end + right + 1) >> 1};
      if (large.meets({halved, {row, row + 1}})) return true;
    }
  }
  return false;
}

}  // namespace smalti::mosaic
