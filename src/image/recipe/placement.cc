#include "image/recipe/placement.h"

#include <algorithm>
#include <cmath>

#include "base/limits.h"

namespace smalti::image {
namespace {

/// Halves go to the even neighbour, as in Python.
int64_t whole(double value, Rounding rounding) {
  return static_cast<int64_t>(rounding == Rounding::kDown ? std::floor(value) : std::rint(value));
}

/// The smallest size of the same shape that covers `box`, with any fraction dropped.
Size cover(Size image, Size box) {
  if (image.width * box.height <= image.height * box.width) {
    return {box.width, box.width * image.height / image.width};
  }
  return {box.height * image.width / image.height, box.height};
}

Size fit_within(Size image, Size box, Rounding rounding) {
  const auto width = static_cast<double>(image.width);
  const auto height = static_cast<double>(image.height);
  const double scale =
      std::min(static_cast<double>(box.width) / width, static_cast<double>(box.height) / height);
  return {std::max<int64_t>(whole(width * scale, rounding), 1),
          std::max<int64_t>(whole(height * scale, rounding), 1)};
}

/// As DETR's processor has it, with its roundings.
Size own_size(Size image, Size bounds) {
  const auto shorter = static_cast<double>(std::min(image.width, image.height));
  const auto longer = static_cast<double>(std::max(image.width, image.height));
  auto side = static_cast<double>(bounds.height);
  if (const auto most = static_cast<double>(bounds.width); longer / shorter * side > most)
    side = most * shorter / longer;
  if (std::rint(side) == shorter) return image;
  const Size lying = {std::max<int64_t>(whole(side * longer / shorter, Rounding::kDown), 1),
                      std::max<int64_t>(whole(side, Rounding::kNearest), 1)};
  return image.width < image.height ? Size{lying.height, lying.width} : lying;
}

/// YOLOS then rounds down, and DPT to the nearest.
Size in_multiples(const Recipe& recipe, double width, double height, Rounding rounding) {
  const auto side = [&](double exact) {
    return std::max<int64_t>(whole(exact / recipe.multiple, rounding), 1) * recipe.multiple;
  };
  return {side(width), side(height)};
}

Size resized_size(const Recipe& recipe, Size image) {
  if (recipe.fit == Fit::kOwnSize) {
    const Size own = own_size(image, recipe.size);
    return in_multiples(recipe, own.width, own.height, Rounding::kDown);
  }
  if (recipe.fit == Fit::kOwnShape) {
    const double across = static_cast<double>(recipe.size.width) / image.width;
    const double down = static_cast<double>(recipe.size.height) / image.height;
    const double scale = std::abs(1 - across) < std::abs(1 - down) ? across : down;
    return in_multiples(recipe, scale * image.width, scale * image.height, Rounding::kNearest);
  }
  if (recipe.fit == Fit::kStretch || recipe.fit == Fit::kRandomCrop) return recipe.size;
  if (recipe.fit == Fit::kLetterbox) return fit_within(image, recipe.size, recipe.rounding);
  if (recipe.short_side > 0) return cover(image, {recipe.short_side, recipe.short_side});
  return recipe.resized != Size{} ? recipe.resized : cover(image, recipe.size);
}

/// Where the tensor begins along one axis of the resized image: before it, if there is padding.
int64_t start_of_tensor(const Recipe& recipe, int64_t image, int64_t tensor) {
  if (recipe.anchor == Anchor::kTopLeft) return 0;
  const int64_t spare = image - tensor;
  // torchvision puts an odd pixel of padding last, and transformers puts it first.
  if (spare < 0 && recipe.rounding == Rounding::kNearest) return spare / 2;
  return whole(static_cast<double>(spare) / 2, recipe.rounding);
}

void overlap(const Recipe& recipe, int64_t image, int64_t tensor, Range& kept, Range& covered) {
  const int64_t start = start_of_tensor(recipe, image, tensor);
  kept = {std::max<int64_t>(start, 0), std::min(start + tensor, image)};
  covered = {kept.begin - start, kept.end - start};
}

}  // namespace

Placement::Placement(const Recipe& recipe, Size upright) : resized(resized_size(recipe, upright)) {
  // Only the part that is kept is ever made, so a thin strip costs little.
  check_limit(Limit::kPixels, std::max(resized.height, resized.width),
              "a side of the resized image");
  overlap(recipe, resized.width, recipe.size.width, kept.x, covered.x);
  overlap(recipe, resized.height, recipe.size.height, kept.y, covered.y);
}

}  // namespace smalti::image
