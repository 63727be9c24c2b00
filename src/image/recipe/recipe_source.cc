#include "image/recipe/recipe_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/fail.h"
#include "base/os/mapped_file.h"
#include "base/text.h"
#include "image/recipe/hugging_face.h"
#include "image/recipe/timm.h"

namespace smalti::image {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, 5> kPresets = {"imagenet", "clip", "inception",
                                                      "imagenet-train", "yolo"};

Recipe preset(size_t index) {
  const std::array<Recipe, kPresets.size()> recipes = {{
      Recipe{.size = {224, 224}, .short_side = 256}.normalize_by(kImagenet),
      Recipe{.size = {224, 224}, .filter = Filter::kBicubic}.normalize_by(kClip),
      Recipe{.size = {299, 299}, .short_side = 342}.normalize_by(kHalves),
      Recipe{.size = {224, 224}, .fit = Fit::kRandomCrop, .flip = 0.5}.normalize_by(kImagenet),
      Recipe{.size = {640, 640},
             .fit = Fit::kLetterbox,
             .filter = Filter::kOpenCvLinear,
             .fill = {114}},
  }};
  return recipes[index];
}

void apply(const JsonValue& options, Recipe& recipe) {
  if (const auto name = options.find("preset")) recipe = preset(name->choice(kPresets));
  read_options(options, recipe);
}

Recipe from_json(std::string_view text, const fs::path& file, const JsonValue& changes) {
  const JsonValue json = JsonValue::parse_object(text);
  Recipe recipe;
  if (is_timm_config(json)) {
    recipe = read_timm_config(json);
  } else if (is_hugging_face_config(json)) {
    recipe = read_hugging_face_config(json, file, /*may_vary=*/!changes.has("size"));
    if (recipe.size == Size{} && !changes.has("size")) {
      fail<UnsupportedError>(
          "this config gives each image its own size, but a recipe needs one for all: "
          "give it a size with a height and a width");
    }
  } else {
    apply(json, recipe);
  }
  return recipe;
}

/// As in transformers, the newer file comes first, if it has the image processor's config.
fs::path config_in(const fs::path& folder) {
  const auto has = [&](const char* name, std::string_view key) {
    std::error_code ignored;
    return fs::exists(folder / name, ignored) && JsonValue::read_object(folder / name).has(key);
  };
  if (has("processor_config.json", "image_processor")) return folder / "processor_config.json";
  return folder /
         (has("config.json", "pretrained_cfg") ? "config.json" : "preprocessor_config.json");
}

Recipe from_path(fs::path path, const JsonValue& changes) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) {
    path = config_in(path);
  } else if (!path.has_parent_path() && !path.has_extension() && !fs::exists(path, ignored)) {
    fail("expected a preset ({}), a JSON file or JSON, but got \"{}\"", fmt::join(kPresets, ", "),
         path.native());
  }
  const MappedFile file(path);
  try {
    return from_json(file.bytes(), path, changes);
  } catch (const Error&) {
    rethrow_at(path.native());
  }
}

Recipe from_source(std::string_view source, const JsonValue& changes) {
  const auto named = std::ranges::find(kPresets, source);
  if (named != kPresets.end()) return preset(named - kPresets.begin());
  if (trimmed(source).starts_with('{')) return from_json(source, {}, changes);
  return from_path(source, changes);
}

}  // namespace

bool is_list_of_options(std::string_view source) {
  if (!trimmed(source).starts_with('{')) return false;
  const JsonValue json = JsonValue::parse_object(source);
  return !json.has("preset") && !is_timm_config(json) && !is_hugging_face_config(json);
}

Recipe read_recipe(std::string_view source, std::string_view changes) {
  try {
    const JsonValue options = JsonValue::parse_object(changes);
    Recipe recipe = from_source(source, options);
    apply(options, recipe);
    check(recipe);
    return recipe;
  } catch (const Error&) {
    rethrow_at("preprocess");
  }
}

}  // namespace smalti::image
