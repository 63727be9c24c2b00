#include "image/recipe/augmentation.h"

#include <algorithm>
#include <cmath>

#include "base/keyed_random.h"

namespace smalti::image {
namespace {

/// base^fraction from square roots, which unlike exp and log round alike on every platform.
double power(double base, double fraction) {
  constexpr int kBits = 24;
  double result = 1;
  for (int bit = 0; bit < kBits; ++bit) {
    base = std::sqrt(base);
    fraction *= 2;
    if (fraction < 1) continue;
    result *= base;
    fraction -= 1;
  }
  return result;
}

/// The distribution of torchvision's RandomResizedCrop: the area is uniform and the aspect
/// log-uniform, and if ten crops in a row do not fit, the centre is taken.
Region random_crop(const Recipe& recipe, Size image, KeyedRandom& random) {
  constexpr int kTries = 10;
  const auto width = static_cast<double>(image.width);
  const auto height = static_cast<double>(image.height);
  const auto [narrowest, widest] = recipe.aspect;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    const double share = recipe.area[0] + (recipe.area[1] - recipe.area[0]) * random.fraction();
    const double aspect = narrowest * power(widest / narrowest, random.fraction());
    const double across = std::rint(std::sqrt(width * height * share * aspect));
    const double down = std::rint(std::sqrt(width * height * share / aspect));
    const bool fits = across >= 1 && across <= width && down >= 1 && down <= height;
    if (!fits) continue;
    const Size size{static_cast<int64_t>(across), static_cast<int64_t>(down)};
    const int64_t left = random.below(image.width - size.width + 1);
    return Region::all_of(size).moved(left, random.below(image.height - size.height + 1));
  }
  const Size size{static_cast<int64_t>(std::clamp(std::rint(height * widest), 1.0, width)),
                  static_cast<int64_t>(std::clamp(std::rint(width / narrowest), 1.0, height))};
  return Region::all_of(size).moved((image.width - size.width) / 2,
                                    (image.height - size.height) / 2);
}

}  // namespace

Augmentation::Augmentation(const Recipe& recipe, Size upright, const Draw& draw)
    : image(upright), crop(Region::all_of(upright)) {
  KeyedRandom random(key_of({draw.seed, draw.epoch, draw.row}));
  flip = random.fraction() < recipe.flip;
  if (recipe.fit == Fit::kRandomCrop) crop = random_crop(recipe, upright, random);
}

Region Augmentation::crop_of(Size reduced) const {
  const auto scaled = [](Range part, int64_t to, int64_t from) {
    return Range{part.begin * to / from, ceil_div(part.end * to, from)};
  };
  return {scaled(crop.x, reduced.width, image.width), scaled(crop.y, reduced.height, image.height)};
}

}  // namespace smalti::image
