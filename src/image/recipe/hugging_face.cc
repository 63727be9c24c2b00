#include "image/recipe/hugging_face.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.h"
#include "base/os/mapped_file.h"
#include "image/recipe/hugging_face_classes.h"

namespace smalti::image {
namespace {

// clang-format off
constexpr auto kKnownKeys = std::to_array<std::string_view>({
    "image_processor_type", "feature_extractor_type", "do_resize", "size", "default_to_square",
    "resample", "do_center_crop", "crop_size", "crop_pct", "do_pad", "pad_size", "do_rescale",
    "rescale_factor", "do_normalize", "image_mean", "image_std", "do_flip_channel_order",
    "do_convert_rgb", "include_top", "rescale_offset", "keep_aspect_ratio", "ensure_multiple_of",
    // These change no tensor of a fixed size.
    "processor_class", "transformers_version", "data_format", "input_data_format",
    "return_tensors", "device", "disable_grouping", "format", "max_size", "do_convert_annotations",
    "return_segmentation_masks", "do_reduce_labels", "reduce_labels", "image_seq_length",
    "do_flip_channels"});
// clang-format on

/// In transformers, a null replaces the class's default, and counts as false.
bool is_on(const JsonValue& config, std::string_view key, bool by_default) {
  if (std::ranges::count(config.keys(), key) > 0) by_default = false;
  config.read(key, by_default);
  return by_default;
}

const Processor& processor_of(const JsonValue& config, const std::filesystem::path& file) {
  for (const char* key : {"image_processor_type", "feature_extractor_type"}) {
    if (const auto name = config.find(key)) return processor_named(name->text());
  }
  // Older configs name no class, and transformers then goes by the kind of model.
  const std::filesystem::path model_config = file.parent_path() / "config.json";
  if (std::error_code ignored; !file.empty() && exists(model_config, ignored)) {
    try {
      const auto type =
          JsonValue::parse_object(MappedFile(model_config).bytes()).find("model_type");
      if (type) return processor_for_model(type->text());
    } catch (const Error&) {
      rethrow_at("config.json");
    }
  }
  fail(
      "the config lacks image_processor_type, which decides what its other keys mean; "
      "add it, or put the model's config.json beside it");
}

void check_keys(const JsonValue& config) {
  for (const std::string& key : config.keys()) {
    const bool is_known = std::ranges::find(kKnownKeys, key) != kKnownKeys.end();
    const bool is_off = key == "use_square_size" && !is_on(config, key, false);
    if (is_known || is_off || key.starts_with('_') || !config.has(key)) continue;
    fail<UnsupportedError>("the config's key \"{}\" is not known, and may change the tensor", key);
  }
}

int64_t side_in(const JsonValue& object, std::string_view key) {
  const auto side = object.find(key);
  return side ? side->integer(1, kLongestSide) : 0;
}

ResizeRule read_resize(const JsonValue& config, const Processor& processor) {
  const auto size = config.find("size");
  if (!size) return processor.size;
  const bool is_square = is_on(config, "default_to_square", processor.default_to_square);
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
  if (processor.quirk == Quirk::kNeverCrops || processor.quirk == Quirk::kDetection ||
      processor.quirk == Quirk::kDense)
    return {};
  if (!is_on(config, "do_center_crop", processor.crop > 0)) return {};
  if (const auto size = config.find("crop_size")) return read_size(*size);
  require(processor.crop > 0, "the config has do_center_crop, but no crop_size");
  return {processor.crop, processor.crop};
}

void apply_crop_pct(const JsonValue& config, ResizeRule& resize, Size& crop) {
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

void read_resize_and_crop(const JsonValue& config, const Processor& processor, Recipe& recipe) {
  if (!is_on(config, "do_resize", true)) {
    fail<UnsupportedError>("do_resize: a recipe always resizes; spell it out as options");
  }
  ResizeRule resize = read_resize(config, processor);
  Size crop = read_crop(config, processor);
  if (processor.quirk == Quirk::kCropPct) apply_crop_pct(config, resize, crop);
  if (processor.quirk == Quirk::kWiderResize) {
    resize.short_side = static_cast<int64_t>(256.0 / 224 * static_cast<double>(resize.short_side));
  }
  const auto pad_size = config.find("pad_size");
  const bool pads = pad_size && is_on(config, "do_pad", processor.pads);
  const Size padded = pads ? read_size(*pad_size) : Size{};

  if (processor.quirk == Quirk::kDetection) {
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
  } else if (processor.quirk == Quirk::kDetection) {
    recipe.size = padded == resize.within ? padded : Size{};
    recipe.fit = Fit::kLetterbox;
  }
  if (pads && padded != recipe.size) {
    fail<UnsupportedError>("pad_size: only padding to max_height and max_width is supported");
  }
}

/// For a detector that bounds the shorter side and the longer one.
void read_own_size(const JsonValue& config, const Processor& processor, Recipe& recipe) {
  constexpr int64_t kLongerSide = 1333;
  Size bounds = {kLongerSide, processor.size.short_side};
  if (const auto size = config.find("size"); size && size->is_object()) {
    bounds = {side_in(*size, "longest_edge"), side_in(*size, "shortest_edge")};
  } else if (size) {
    bounds = {config.has("max_size") ? side_in(config, "max_size") : kLongerSide,
              size->integer(1, kLongestSide)};
  }
  if (bounds.width == 0 || bounds.height == 0) return;
  recipe.size = bounds;
  recipe.fit = Fit::kOwnSize;
  recipe.multiple = processor.multiple;
}

void read_dense_size(const JsonValue& config, bool may_vary, Recipe& recipe) {
  const int64_t multiple = std::max<int64_t>(side_in(config, "ensure_multiple_of"), 1);
  if (may_vary && is_on(config, "keep_aspect_ratio", false)) {
    recipe.fit = Fit::kOwnShape;
    recipe.multiple = multiple;
    return;
  }
  for (int64_t* side : {&recipe.size.width, &recipe.size.height})
    *side = std::llrint(static_cast<double>(*side) / multiple) * multiple;
}

void read_normalization(const JsonValue& config, const Processor& processor, Recipe& recipe) {
  if (is_on(config, "do_convert_rgb", processor.converts_to_rgb)) recipe.background = {255};
  config.read("rescale_factor", recipe.scale);
  if (!is_on(config, "do_rescale", true)) recipe.scale = 1;
  if (processor.quirk == Quirk::kRawBgr) {
    if (is_on(config, "do_flip_channel_order", true)) recipe.channels = Channels::kBgr;
  } else if (is_on(config, "do_normalize", processor.normalizes)) {
    recipe.normalize_by(processor.statistics);
    if (const auto mean = config.find("image_mean")) recipe.mean = mean->numbers();
    if (const auto deviation = config.find("image_std")) recipe.std = deviation->numbers();
  }
  if (processor.quirk != Quirk::kKeras) return;
  if (!is_on(config, "do_normalize", true))
    fail<UnsupportedError>("do_normalize: this processor is supported only with it");
  if (is_on(config, "do_rescale", true) && is_on(config, "rescale_offset", false)) {
    for (double& mean : recipe.mean) mean += 1;
  }
  if (is_on(config, "include_top", true)) {
    for (double& deviation : recipe.std) deviation *= deviation;
  }
}

}  // namespace

bool is_hugging_face_config(const JsonValue& json) {
  return std::ranges::any_of(json.keys(), [](const std::string& key) {
    return key.starts_with("do_") || key.starts_with("image_") || key == "feature_extractor_type";
  });
}

Recipe read_hugging_face_config(const JsonValue& json, const std::filesystem::path& file,
                                bool may_vary) {
  // A processor_config.json holds the image processor's config beside others.
  const JsonValue config = json.find("image_processor").value_or(json);
  const Processor& processor = processor_of(config, file);
  check_keys(config);
  Recipe recipe{.filter = processor.filter, .rounding = Rounding::kDown};
  if (const auto code = config.find("resample")) {
    recipe.filter = static_cast<Filter>(code->integer(0, static_cast<int>(Filter::kHamming)));
  } else if (std::ranges::count(config.keys(), "resample") > 0) {
    fail("resample: expected a filter's number, but got null");
  }
  read_resize_and_crop(config, processor, recipe);
  if (may_vary && processor.quirk == Quirk::kDetection && recipe.size == Size{})
    read_own_size(config, processor, recipe);
  if (processor.quirk == Quirk::kDense) read_dense_size(config, may_vary, recipe);
  read_normalization(config, processor, recipe);
  return recipe;
}

}  // namespace smalti::image
