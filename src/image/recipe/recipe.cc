#include "image/recipe/recipe.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/limits.h"

namespace smalti::image {
namespace {

using namespace std::string_view_literals;

constexpr std::array kOptions = {
    "preset"sv,   "size"sv,       "fit"sv,   "resize"sv,      "filter"sv, "anchor"sv,
    "rounding"sv, "fill"sv,       "scale"sv, "mean"sv,        "std"sv,    "channels"sv,
    "layout"sv,   "dtype"sv,      "exif"sv,  "fast_decode"sv, "area"sv,   "aspect"sv,
    "flip"sv,     "background"sv, "bits"sv,  "multiple"sv};

// Each in the order of its enum.
constexpr std::array kFits = {"crop"sv,        "stretch"sv,  "letterbox"sv,
                              "random_crop"sv, "own_size"sv, "own_shape"sv};
constexpr std::array kAnchors = {"center"sv, "top_left"sv};
constexpr std::array kRoundings = {"nearest"sv, "down"sv};
constexpr std::array kChannels = {"rgb"sv, "bgr"sv, "gray"sv};
constexpr std::array kLayouts = {"nchw"sv, "nhwc"sv};

constexpr std::array kDtypes = {"float32"sv, "float16"sv, "uint8"sv};

template <class Enum>
void read_choice(const JsonValue& options, std::string_view key,
                 std::span<const std::string_view> names, Enum& target) {
  if (const auto value = options.find(key)) target = static_cast<Enum>(value->choice(names));
}

template <class Enum>
std::string_view name_in(std::span<const std::string_view> names, Enum value) {
  return names[static_cast<size_t>(value)];
}

bool all_are(const PerChannel& values, double wanted) {
  return std::ranges::all_of(values, [&](double value) { return value == wanted; });
}

/// A new size keeps the share of the image that the crop takes.
void change_size(Recipe& recipe, Size size) {
  if (const Size old = recipe.size; old != Size{}) {
    const auto scaled = [](int64_t side, int64_t to, int64_t from) {
      return side == 0 ? 0 : std::clamp<int64_t>(side * to / from, 1, kLongestSide);
    };
    recipe.short_side = scaled(recipe.short_side, std::max(size.width, size.height),
                               std::max(old.width, old.height));
    recipe.resized = {scaled(recipe.resized.width, size.width, old.width),
                      scaled(recipe.resized.height, size.height, old.height)};
  }
  recipe.size = size;
}

/// Numbers that the recipe already has stay with their colours, and equal ones suit grey too.
void read_channels(const JsonValue& options, Recipe& recipe) {
  const bool was_bgr = recipe.channels == Channels::kBgr;
  read_choice(options, "channels", kChannels, recipe.channels);
  for (PerChannel* values : {&recipe.mean, &recipe.std, &recipe.fill}) {
    if (!values->empty() && all_are(*values, values->front())) values->resize(1);
    if (was_bgr != (recipe.channels == Channels::kBgr)) std::ranges::reverse(*values);
  }
}

void read_geometry(const JsonValue& options, Recipe& recipe) {
  if (const auto size = options.find("size")) change_size(recipe, read_size(*size));
  read_choice(options, "fit", kFits, recipe.fit);
  if (recipe.has_one_size()) recipe.multiple = 1;
  if (const auto multiple = options.find("multiple")) {
    require(!recipe.has_one_size(),
            R"(multiple: only the fits "own_size" and "own_shape" take it)");
    recipe.multiple = multiple->integer(1, kLongestSide);
  }
  const auto resize = options.find("resize");
  if (resize || recipe.fit != Fit::kCrop) {
    recipe.short_side = 0;
    recipe.resized = {};
  }
  if (resize) {
    require(recipe.fit == Fit::kCrop,
            R"(resize: only the fit "crop" takes it, but the fit is "{}")",
            name_in(kFits, recipe.fit));
    if (resize->is_list() || resize->is_object()) {
      recipe.resized = read_size(*resize);
    } else {
      recipe.short_side = resize->integer(1, kLongestSide);
    }
  }
  if (const auto filter = options.find("filter")) recipe.filter = filter_named(filter->text());
  read_choice(options, "anchor", kAnchors, recipe.anchor);
  read_choice(options, "rounding", kRoundings, recipe.rounding);
  if (const auto fill = options.find("fill")) {
    recipe.fill.clear();
    if (fill->is_text() && fill->text() == "mean") return;
    for (const JsonValue& item : fill->items()) recipe.fill.push_back(item.integer(0, 255));
    if (recipe.fill.empty()) fill->reject("a pixel value, one for each channel, or \"mean\"");
  }
}

void read_bounds(const JsonValue& options, std::string_view key, double most, const Recipe& recipe,
                 std::array<double, 2>& bounds) {
  const auto value = options.find(key);
  if (!value) return;
  require(recipe.fit == Fit::kRandomCrop,
          R"({}: only the fit "random_crop" takes it, but the fit is "{}")", key,
          name_in(kFits, recipe.fit));
  const std::vector<double> given = value->numbers();
  const bool is_range =
      given.size() == 2 && given[0] > 0 && given[0] <= given[1] && given[1] <= most;
  if (!is_range) {
    value->reject(fmt::format("[least, most], above 0 and up to {}", most));
  }
  bounds = {given[0], given[1]};
}

void read_augmentation(const JsonValue& options, Recipe& recipe) {
  read_bounds(options, "area", 1, recipe, recipe.area);
  read_bounds(options, "aspect", kLongestSide, recipe, recipe.aspect);
  if (const auto flip = options.find("flip")) {
    recipe.flip = flip->number();
    const bool is_probability = recipe.flip >= 0 && recipe.flip <= 1;
    if (!is_probability) flip->reject("a probability from 0 to 1");
  }
}

void read_values(const JsonValue& options, Recipe& recipe) {
  if (const auto dtype = options.find("dtype")) {
    recipe.dtype = dtype_named(kDtypes[dtype->choice(kDtypes)]).value_or(recipe.dtype);
    if (recipe.dtype == DType::kUint8) {
      recipe.scale = 1;
      recipe.mean = {0};
      recipe.std = {1};
    }
  }
  options.read("scale", recipe.scale);
  if (const auto mean = options.find("mean")) recipe.mean = mean->numbers();
  if (const auto deviation = options.find("std")) recipe.std = deviation->numbers();
  read_choice(options, "layout", kLayouts, recipe.layout);
}

void read_conversion(const JsonValue& options, Recipe& recipe) {
  if (const auto bits = options.find("bits")) recipe.bits = static_cast<int>(bits->integer(8, 16));
  const auto background = options.find("background");
  if (!background) return;
  recipe.background.clear();
  if (background->is_text() && background->text() == "none") return;
  for (const JsonValue& item : background->items())
    recipe.background.push_back(item.integer(0, 255));
  if (recipe.background.size() != 1 && recipe.background.size() != 3) {
    background->reject("a pixel value, [red, green, blue], or \"none\"");
  }
}

/// Equal numbers are written once, so that equal recipes have equal text.
std::string to_json(const PerChannel& values) {
  if (all_are(values, values[0])) return fmt::format("{}", values[0] + 0.0);
  return fmt::format("[{}]", fmt::join(values, ", "));
}

std::string to_json(Size size) { return fmt::format("[{}, {}]", size.height, size.width); }

}  // namespace

Size read_size(const JsonValue& value) {
  const auto side = [](const JsonValue& one) { return one.integer(1, kLongestSide); };
  if (value.is_object()) {
    const auto height = value.find("height");
    const auto width = value.find("width");
    if (!height || !width) value.reject("a height and a width");
    return {side(*width), side(*height)};
  }
  const std::vector<JsonValue> sides = value.items();
  if (value.is_list() && sides.size() != 2) value.reject("a number or [height, width]");
  return {side(sides.back()), side(sides.front())};
}

void read_options(const JsonValue& options, Recipe& recipe) {
  for (const std::string& key : options.keys()) {
    require(std::ranges::find(kOptions, key) != kOptions.end(),
            "unknown option \"{}\"; the options are {}", key, fmt::join(kOptions, ", "));
  }
  read_channels(options, recipe);
  read_geometry(options, recipe);
  read_augmentation(options, recipe);
  read_values(options, recipe);
  read_conversion(options, recipe);
  options.read("exif", recipe.exif);
  options.read("fast_decode", recipe.fast_decode);
}

void check(const Recipe& recipe) {
  require(recipe.size != Size{}, "a recipe needs a size or a preset");
  check_limit(Limit::kPixels, recipe.size.width * recipe.size.height, "the recipe's size");
  const auto check_count = [&](std::string_view name, const PerChannel& values) {
    require(values.size() == 1 || std::ssize(values) == recipe.channel_count(),
            "{}: expected one number or one for each channel of {}, but got {}", name,
            name_in(kChannels, recipe.channels), values.size());
  };
  check_count("mean", recipe.mean);
  check_count("std", recipe.std);
  if (!recipe.fill.empty()) check_count("fill", recipe.fill);
  require(std::ranges::none_of(recipe.std, [](double one) { return static_cast<float>(one) == 0; }),
          "std: expected no zero, but got {}", to_json(recipe.std));
  require(recipe.dtype != DType::kUint8 ||
              (recipe.scale == 1 && all_are(recipe.mean, 0) && all_are(recipe.std, 1)),
          "dtype: uint8 holds the pixels as they are, so it takes no scale, mean or std");
}

std::string to_json(const Recipe& recipe) {
  std::string extras;
  if (recipe.short_side > 0) extras = fmt::format(R"("resize": {}, )", recipe.short_side);
  if (recipe.resized != Size{}) extras = fmt::format(R"("resize": {}, )", to_json(recipe.resized));
  if (recipe.fit == Fit::kRandomCrop) {
    extras = fmt::format(R"("area": [{}], "aspect": [{}], )", fmt::join(recipe.area, ", "),
                         fmt::join(recipe.aspect, ", "));
  }
  if (recipe.multiple > 1) extras += fmt::format(R"("multiple": {}, )", recipe.multiple);
  if (recipe.flip > 0) extras += fmt::format(R"("flip": {}, )", recipe.flip);
  if (recipe.bits > 0) extras += fmt::format(R"("bits": {}, )", recipe.bits);
  if (!recipe.background.empty()) {
    extras += fmt::format(R"("background": {}, )", to_json(recipe.background));
  }
  return fmt::format(
      R"({{"size": {}, "fit": "{}", {}"filter": "{}", "anchor": "{}", "rounding": "{}", )"
      R"("fill": {}, "scale": {}, "mean": {}, "std": {}, "channels": "{}", "layout": "{}", )"
      R"("dtype": "{}", "exif": {}, "fast_decode": {}}})",
      to_json(recipe.size), name_in(kFits, recipe.fit), extras, name_of(recipe.filter),
      name_in(kAnchors, recipe.anchor), name_in(kRoundings, recipe.rounding),
      recipe.fill.empty() ? R"("mean")" : to_json(recipe.fill), recipe.scale, to_json(recipe.mean),
      to_json(recipe.std), name_in(kChannels, recipe.channels), name_in(kLayouts, recipe.layout),
      name_of(recipe.dtype), recipe.exif, recipe.fast_decode);
}

}  // namespace smalti::image
