// The image processor classes of transformers that a recipe can reproduce. A config means nothing
// without its class, which supplies the absent keys and decides what the others do.
#pragma once

#include <string_view>

#include "image/recipe/recipe.h"

namespace smalti::image {

/// What a config's "size" asks for. At most one member is set; none if its rule is not among these.
struct ResizeRule {
  int64_t short_side = 0;
  Size exact;
  Size within;
};

/// How a class departs from the usual resize, crop, rescale and normalise.
enum class Quirk {
  kNone,
  /// Below 384 pixels it resizes to size / crop_pct and crops to size; from there up it stretches.
  kCropPct,
  /// It resizes to 256/224 of the size.
  kWiderResize,
  /// It never normalises, and gives BGR.
  kRawBgr,
  kNeverCrops,
  /// It never crops, and pads with zeros on the right and below.
  kDetection,
  /// It may shift pixels by one, and divides by the deviation twice.
  kKeras,
  /// It never crops, and may keep each image's shape, with sides that are multiples of a number.
  kDense,
};

/// A class, and its defaults.
struct Processor {
  std::string_view name;
  /// Those that take this class when their config names none, with spaces between them.
  std::string_view model_types;
  ResizeRule size;
  /// Whether a bare number as the size is the side of a square, or else the image's shorter side.
  bool default_to_square = size.short_side == 0;
  /// The side of the crop, if there is one.
  int64_t crop = 0;
  Filter filter = Filter::kBicubic;
  bool normalizes = true;
  Statistics statistics = kHalves;
  bool converts_to_rgb = false;
  Quirk quirk = Quirk::kNone;
  bool pads = false;
  /// Where each image has its own size.
  int64_t multiple = 1;
};

/// Takes a name such as "ViTImageProcessor". Throws if it is not known.
const Processor& processor_named(std::string_view name);

/// Takes the model_type of a model's config.json. Throws if it is not known.
const Processor& processor_for_model(std::string_view model_type);

}  // namespace smalti::image
