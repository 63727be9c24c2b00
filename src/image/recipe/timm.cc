#include "image/recipe/timm.h"

#include "base/fail.h"

namespace smalti::image {

Recipe read_timm_config(const JsonValue& json) {
  const JsonValue config = json.find("pretrained_cfg").value_or(json);
  const std::vector<JsonValue> shape = config.at("input_size").items();
  if (shape.size() != 3) config.at("input_size").reject("[channels, height, width]");
  Recipe recipe = {.size = {shape[2].integer(1, kLongestSide), shape[1].integer(1, kLongestSide)},
                   .filter = Filter::kBicubic};
  if (shape[0].integer(1, 3) == 1) recipe.channels = Channels::kGray;
  if (const auto name = config.find("interpolation")) recipe.filter = filter_named(name->text());
  recipe.normalize_by(kImagenet);
  if (const auto mean = config.find("mean")) recipe.mean = mean->numbers();
  if (const auto deviation = config.find("std")) recipe.std = deviation->numbers();

  double share = 0.875;
  config.read("crop_pct", share);
  require(share >= 0.01 && share <= 100, "crop_pct: expected about 1, but got {}", share);
  const auto before_crop = [&](int64_t side) {
    return std::max<int64_t>(static_cast<int64_t>(static_cast<double>(side) / share), 1);
  };
  const auto stated = config.find("crop_mode");
  const std::string mode = stated ? stated->text() : "center";
  if (mode == "squash") {
    recipe.resized = {before_crop(recipe.size.width), before_crop(recipe.size.height)};
  } else if (mode == "center" && recipe.size.width == recipe.size.height) {
    recipe.short_side = before_crop(recipe.size.width);
  } else {
    fail<UnsupportedError>("crop_mode: only squash, and center for a square, are supported");
  }
  return recipe;
}

}  // namespace smalti::image
