// Where cells lie. Positions are whole numbers in the shape's own pixels, so they do not drift, and
// each step of size has its own grid at half the scale of the one before.
#pragma once

#include <array>

#include "base/function_ref.h"
#include "mosaic/grid/outline.h"
#include "smalti/mosaic.h"

namespace smalti::mosaic {

/// A place in the grids.
struct Site {
  int32_t step;
  int32_t row;
  int32_t column;
  auto operator<=>(const Site&) const = default;  // NOLINT(modernize-use-nullptr)
};

class Grid {
 public:
  /// A shape can be mirrored in two ways, in both, or in neither.
  static constexpr int kFlips = 4;

  /// Takes checked options. Throws if the shape is invalid, or the cells do not fit the target.
  Grid(Size target, const Options& options);

  Size target() const { return target_; }
  int steps() const { return steps_; }
  /// A cell's size in the target's pixels.
  double width(int step) const { return unit(step) * static_cast<double>(shape().width); }
  double height(int step) const { return unit(step) * static_cast<double>(shape().height); }

  /// Flips that give the same outline count as the first of them.
  int flip_of(Site site) const;
  const Outline& outline(int flip) const { return outlines_[flip]; }

  /// The top left corner, in the target's pixels.
  double left(Site site) const { return unit(site.step) * static_cast<double>(corner(site).x); }
  double top(Site site) const { return unit(site.step) * static_cast<double>(corner(site).y); }
  /// The nearest whole pixels, which may reach past the target.
  Region box(Site site) const;
  /// The part of that in the target, which is at least a pixel.
  Region shown(Site site) const;

  /// The columns and rows that can touch the target.
  Region extent(int step) const;
  /// Appends the sites of step 0 that do touch it, row by row.
  void add_first_sites(std::vector<Site>& sites) const;
  /// Appends the sites of the next step that are needed to cover this one.
  void add_children(Site parent, std::vector<Site>& sites) const;

 private:
  using Shift = CellShape::Shift;

  Size shape() const { return outlines_[0].size(); }
  double unit(int step) const { return unit_ / static_cast<double>(int64_t{1} << step); }
  Shift corner(Site site) const;
  /// In the shape's pixels at that step.
  Region target_at(int step) const;
  Region sites_near(const Region& area) const;
  void for_each_site(int step, const Region& area, FunctionRef<void(Site)> visit) const;
  bool overlaps(Site parent, Site child) const;

  Size target_;
  int steps_;
  /// The target's pixels for one of the shape's, at step 0.
  double unit_ = 0;
  Shift spacing_;
  Shift alternate_;
  Shift offset_;
  int column_flip_;
  int row_flip_;
  std::array<Outline, kFlips> outlines_;
  std::array<int, kFlips> first_alike_ = {};
};

}  // namespace smalti::mosaic
