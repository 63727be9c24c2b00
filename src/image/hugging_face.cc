// A config means nothing without its processor class, which supplies the absent keys and decides
// what the others do. So only the classes in the table below are accepted.
#include "image/hugging_face.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/fail.h"

namespace smalti::image {
namespace {

using namespace std::string_view_literals;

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
};

/// What a class takes a bare number for.
enum class Number { kSquare, kShortSide };

struct Processor {
  std::string_view name;
  Filter filter;
  const PerChannel* mean;
  const PerChannel* std;
  Number number;
  int64_t size;
  /// The side of its crop, if it crops by default.
  int64_t crop = 0;
  Quirk quirk = Quirk::kNone;
};

constexpr Filter kLinear = Filter::kBilinear;
constexpr Filter kCubic = Filter::kBicubic;
using enum Number;
using enum Quirk;

constexpr Processor kProcessors[] = {
    {"Beit", kCubic, &kOneHalf, &kOneHalf, kSquare, 224},
    {"Bit", kCubic, &kClipMean, &kClipStd, kShortSide, 224, 224},
    {"Blip", kCubic, &kClipMean, &kClipStd, kSquare, 384},
    {"ChineseCLIP", kCubic, &kClipMean, &kClipStd, kShortSide, 224, 224},
    {"CLIP", kCubic, &kClipMean, &kClipStd, kShortSide, 224, 224},
    {"ConvNext", kCubic, &kOneHalf, &kOneHalf, kShortSide, 384, 0, kCropPct},
    {"DeiT", kCubic, &kOneHalf, &kOneHalf, kSquare, 256, 224},
    {"Detr", kLinear, &kImagenetMean, &kImagenetStd, kShortSide, 800, 0, kDetection},
    {"Levit", kCubic, &kImagenetMean, &kImagenetStd, kShortSide, 224, 224, kWiderResize},
    {"MobileNetV1", kLinear, &kOneHalf, &kOneHalf, kShortSide, 256, 224},
    {"MobileNetV2", kLinear, &kOneHalf, &kOneHalf, kShortSide, 256, 224},
    {"MobileViT", kCubic, &kOneHalf, &kOneHalf, kShortSide, 224, 256, kRawBgr},
    {"Segformer", kLinear, &kImagenetMean, &kImagenetStd, kSquare, 512, 0, kNeverCrops},
    {"Siglip", kCubic, &kOneHalf, &kOneHalf, kShortSide, 224},
    {"ViT", kLinear, &kOneHalf, &kOneHalf, kSquare, 224},
};

constexpr std::array kKnownKeys = {
    "image_processor_type"sv, "feature_extractor_type"sv, "do_resize"sv, "size"sv, "resample"sv,
    "default_to_square"sv, "do_center_crop"sv, "crop_size"sv, "crop_pct"sv, "do_pad"sv,
    "pad_size"sv, "do_rescale"sv, "rescale_factor"sv, "do_normalize"sv, "image_mean"sv,
    "image_std"sv, "do_flip_channel_order"sv,
    // These leave the tensor of an RGB image as it is.
    "processor_class"sv, "transformers_version"sv, "do_convert_rgb"sv, "data_format"sv,
    "input_data_format"sv, "return_tensors"sv, "device"sv, "disable_grouping"sv, "format"sv,
    "max_size"sv, "do_convert_annotations"sv, "return_segmentation_masks"sv, "do_reduce_labels"sv,
    "reduce_labels"sv, "image_seq_length"sv, "do_flip_channels"sv};

bool is_on(const JsonValue& config, std::string_view key, bool by_default) {
  config.read(key, by_default);
  return by_default;
}

const Processor& processor_of(const JsonValue& config) {
  auto type = config.find("image_processor_type");
  if (!type) type = config.find("feature_extractor_type");
  if (!type) fail("the config lacks image_processor_type, which decides what its other keys mean");
  const std::string name = type->text();
  std::vector<std::string_view> known;
  for (const Processor& processor : kProcessors) {
    for (const char* suffix :
         {"ImageProcessor", "ImageProcessorFast", "ImageProcessorPil", "FeatureExtractor"}) {
      if (name == std::string(processor.name) + suffix) return processor;
    }
    known.push_back(processor.name);
  }
  fail<UnsupportedError>(
      "the image processor {} is not known, so spell the recipe out as options; those known are {}",
      name, fmt::join(known, ", "));
}

void check_keys(const JsonValue& config) {
  for (const std::string& key : config.keys()) {
    const bool is_known = std::ranges::find(kKnownKeys, key) != kKnownKeys.end();
    // Newer files list every switch that the class has, even those that are off.
    const bool is_off = key == "use_square_size" && !is_on(config, key, false);
    if (is_known || is_off || key.starts_with('_') || !config.has(key)) continue;
    fail<UnsupportedError>("the config's key \"{}\" is not known, and may change the tensor", key);
  }
}

int64_t side_in(const JsonValue& object, std::string_view key) {
  const auto side = object.find(key);
  return side ? side->integer(1, kLongestSide) : 0;
}

/// What the key "size" asks for. At most one member is set; none if the rule is not one of these.
struct Resize {
  int64_t short_side = 0;
  Size exact;
  Size within;
};

Resize read_resize(const JsonValue& config, const Processor& processor) {
  const bool is_square = is_on(config, "default_to_square", processor.number == kSquare);
  const auto size = config.find("size");
  if (!size) {
    // Siglip alone has a square by default, and yet takes a number for the short side.
    if (processor.number == kShortSide && processor.name != "Siglip") return {processor.size};
    return {.exact = {processor.size, processor.size}};
  }
  if (!size->is_object() && !size->is_list() && !is_square) return {size->integer(1, kLongestSide)};
  if (size->has("longest_edge")) return {};
  if (size->has("shortest_edge")) return {side_in(*size, "shortest_edge")};
  if (size->has("max_height") && size->has("max_width")) {
    return {.within = {side_in(*size, "max_width"), side_in(*size, "max_height")}};
  }
  return {.exact = read_size(*size)};
}

/// Empty if there is no crop.
Size read_crop(const JsonValue& config, const Processor& processor) {
  if (processor.quirk == kNeverCrops || processor.quirk == kDetection) return {};
  if (!is_on(config, "do_center_crop", processor.crop > 0)) return {};
  if (const auto size = config.find("crop_size")) return read_size(*size);
  require(processor.crop > 0, "the config has do_center_crop, but no crop_size");
  return {processor.crop, processor.crop};
}

void apply_crop_pct(const JsonValue& config, Resize& resize, Size& crop) {
  constexpr int64_t kStretchFrom = 384;
  const int64_t side = resize.short_side;
  require(side > 0, "size: this processor needs a shortest_edge");
  if (crop != Size{}) fail<UnsupportedError>("do_center_crop: this processor has cropped already");
  double share = 224.0 / 256;
  config.read("crop_pct", share);
  require(share >= 0.01 && share <= 100, "crop_pct: expected about 1, but got {}", share);
  if (side >= kStretchFrom) {
    resize = {.exact = {side, side}};
  } else {
    resize = {std::max<int64_t>(static_cast<int64_t>(static_cast<double>(side) / share), 1)};
    crop = {side, side};
  }
}

void read_geometry(const JsonValue& config, const Processor& processor, Recipe& recipe) {
  if (!is_on(config, "do_resize", true)) {
    fail<UnsupportedError>("do_resize: a recipe always resizes; spell it out as options");
  }
  Resize resize = read_resize(config, processor);
  Size crop = read_crop(config, processor);
  if (processor.quirk == kCropPct) apply_crop_pct(config, resize, crop);
  if (processor.quirk == kWiderResize) {
    resize.short_side = static_cast<int64_t>(256.0 / 224 * static_cast<double>(resize.short_side));
  }
  const auto pad_size = config.find("pad_size");
  const bool pads = pad_size && is_on(config, "do_pad", processor.quirk == kDetection);
  const Size padded = pads ? read_size(*pad_size) : Size{};

  if (processor.quirk == kDetection) {
    recipe.anchor = Anchor::kTopLeft;
    recipe.fill.clear();
  }
  if (crop != Size{} && (resize.short_side > 0 || resize.exact != Size{})) {
    recipe.size = crop;
    recipe.short_side = resize.short_side;
    recipe.resized = resize.exact;
  } else if (resize.exact != Size{}) {
    recipe.size = resize.exact;
    recipe.fit = Fit::kStretch;
  } else if (processor.quirk == kDetection) {
    recipe.size = padded == resize.within ? padded : Size{};
    recipe.fit = Fit::kLetterbox;
  }
  if (pads && padded != recipe.size) {
    fail<UnsupportedError>("pad_size: only padding to max_height and max_width is supported");
  }
}

void read_values(const JsonValue& config, const Processor& processor, Recipe& recipe) {
  config.read("rescale_factor", recipe.scale);
  if (!is_on(config, "do_rescale", true)) recipe.scale = 1;
  if (processor.quirk == kRawBgr) {
    if (is_on(config, "do_flip_channel_order", true)) recipe.channels = Channels::kBgr;
  } else if (is_on(config, "do_normalize", true)) {
    const auto mean = config.find("image_mean");
    const auto deviation = config.find("image_std");
    recipe.mean = mean ? mean->numbers() : *processor.mean;
    recipe.std = deviation ? deviation->numbers() : *processor.std;
  }
}

}  // namespace

bool is_hugging_face_config(const JsonValue& json) {
  return std::ranges::any_of(json.keys(), [](const std::string& key) {
    return key.starts_with("do_") || key.starts_with("image_") || key == "feature_extractor_type";
  });
}

Recipe read_hugging_face_config(const JsonValue& config) {
  // A processor_config.json holds the image processor's config beside others.
  if (const auto nested = config.find("image_processor")) return read_hugging_face_config(*nested);
  const Processor& processor = processor_of(config);
  check_keys(config);
  Recipe recipe{.filter = processor.filter, .rounding = Rounding::kDown};
  if (const auto code = config.find("resample")) {
    recipe.filter = static_cast<Filter>(code->integer(0, static_cast<int>(Filter::kHamming)));
  }
  read_geometry(config, processor, recipe);
  read_values(config, processor, recipe);
  return recipe;
}

}  // namespace smalti::image
