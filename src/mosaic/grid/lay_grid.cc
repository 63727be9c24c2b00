#include "mosaic/grid/lay_grid.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "mosaic/grid/shape.h"

namespace smalti::mosaic {
namespace {

/// 65 cm at 300 dots an inch.
constexpr double kPrintSide = 7680;
/// A few cells do not need to fill that.
constexpr double kLargestPrintedCell = 512;
constexpr double kLongestSide = 1'000'000;

void check_range(std::string_view name, double value, double least, double most) {
  require(value >= least && value <= most, "{}: expected {} to {}, but got {}", name, least, most,
          value);
}

double printing_scale(const Grid& grid) {
  const auto longer = static_cast<double>(std::max(grid.target().width, grid.target().height));
  const double cell = std::min(kPrintSide / longer * grid.width(0), kLargestPrintedCell);
  // The smallest cells get a whole number of pixels too.
  const auto multiple = static_cast<double>(1 << grid.steps());
  return std::max(std::round(cell / multiple) * multiple / grid.width(0), 1.0);
}

}  // namespace

void check_options(const Options& options) {
  require(!options.cell || !options.across, "give either cell or across, but not both");
  check_range("cell", options.cell.value_or(1), 1, kLongestSide);
  check_range("across", options.across.value_or(1), 1, kLongestSide);
  check_range("steps", options.steps, 0, 8);
  check_range("entropy", options.entropy, 0, 8);
  require(options.detail > 0 && options.detail <= 100,
          "detail: expected a percentage above 0 and up to 100, but got {}", options.detail);
  check_range("repeat range", options.repeat_range, 0, 100'000);
  check_range("min distance", options.min_distance.value_or(1), 0, 100);
  check_range("repeat penalty", options.repeat_penalty, 0, 10'000);
  require(options.max_uses.value_or(1) >= 1, "max uses: expected 1 or more, but got {}",
          options.max_uses.value_or(1));
  if (options.omit.size() > 0) as_mask(options.omit, "the mask of cells to omit");
}

void check_options(const RenderOptions& options) {
  require(!options.width || !options.scale, "give either width or scale, but not both");
  require(!options.print_size || !(options.width || options.scale),
          "give either a print size, or width or scale");
  check_range("dpi", options.dpi, 1, UINT16_MAX);
  check_range("width", options.width.value_or(1), 1, kLongestSide);
  require(options.scale.value_or(1) > 0, "scale: expected more than 0, but got {}",
          options.scale.value_or(1));
  check_range("adjust", options.adjust, 0, 1);
  check_range("blend", options.blend, 0, 1);
}

Grid lay_grid(const Tensor& target, const Options& options) {
  check_options(options);
  Size size;
  try {
    size = image::pixels_of(target).size;
  } catch (const Error&) {
    rethrow_at("the target");
  }
  return {size, options};
}

Canvas::Canvas(const Grid& grid, const RenderOptions& options) {
  check_options(options);
  const auto width = static_cast<double>(grid.target().width);
  const auto height = static_cast<double>(grid.target().height);
  scale = options.width ? static_cast<double>(*options.width) / width
                        : options.scale.value_or(printing_scale(grid));
  if (const auto& inches = options.print_size)
    scale = options.dpi * std::min((*inches)[0] / width, (*inches)[1] / height);
  require(scale * width >= 0.5 && scale * std::max(width, height) <= kLongestSide,
          "the picture would be {:.0f}x{:.0f}, but can have 1 to {:.0f} pixels a side",
          scale * width, scale * height, kLongestSide);
  size = {std::llround(scale * width), std::max<int64_t>(std::llround(scale * height), 1)};
}

}  // namespace smalti::mosaic
