// A preprocessing recipe as plain data. docs/preprocessing.md explains each option.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "base/json_value.h"
#include "smalti/image.h"

namespace smalti::image {

enum class Fit : uint8_t { kCrop, kStretch, kLetterbox, kRandomCrop, kOwnSize, kOwnShape };
enum class Anchor : uint8_t { kCenter, kTopLeft };
/// What becomes of fractions of a pixel: torchvision rounds them, transformers drops them.
enum class Rounding : uint8_t { kNearest, kDown };
enum class Channels : uint8_t { kRgb, kBgr, kGray };
enum class Layout : uint8_t { kNchw, kNhwc };

/// One number for all channels, or one for each, in the tensor's order.
using PerChannel = std::vector<double>;

/// A mean and a standard deviation for each of red, green and blue.
struct Statistics {
  std::array<double, 3> mean;
  std::array<double, 3> std;
};

constexpr Statistics kImagenet = {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};
constexpr Statistics kClip = {{0.48145466, 0.4578275, 0.40821073},
                              {0.26862954, 0.26130258, 0.27577711}};
constexpr Statistics kHalves = {{0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}};

constexpr int64_t kLongestSide = 1 << 20;

struct Recipe {
  /// Of the tensor. Empty until it is known. With Fit::kOwnSize, the height is what the shorter
  /// side becomes, and the width is the most that the longer one may.
  Size size;
  Fit fit = Fit::kCrop;
  /// Where each image has its own size, that of both sides.
  int64_t multiple = 1;
  /// Before a crop, the image is resized to this shorter side, or else to this size, or else just
  /// to cover the tensor. Together they are the option "resize".
  int64_t short_side = 0;
  Size resized;
  Filter filter = Filter::kBilinear;
  Anchor anchor = Anchor::kCenter;
  Rounding rounding = Rounding::kNearest;
  /// The pixel value where the image does not reach. Empty for the mean, which gives zeros.
  PerChannel fill = {0};
  /// The bounds of a random crop's share of the image, and of its width over its height.
  std::array<double, 2> area = {0.08, 1};
  std::array<double, 2> aspect = {3.0 / 4, 4.0 / 3};
  /// The chance of mirroring left and right.
  double flip = 0;

  double scale = 1.0 / 255;
  PerChannel mean = {0};
  PerChannel std = {1};
  Channels channels = Channels::kRgb;
  Layout layout = Layout::kNchw;
  DType dtype = DType::kFloat32;

  /// The red, green and blue that transparent pixels are laid on. If empty, alpha is dropped.
  PerChannel background;
  /// How many of a 16-bit sample's bits are in use, or 0 if that is not stated, which means all.
  int bits = 0;
  bool exif = true;
  bool fast_decode = false;

  Recipe& normalize_by(const Statistics& statistics) {
    mean.assign(statistics.mean.begin(), statistics.mean.end());
    std.assign(statistics.std.begin(), statistics.std.end());
    return *this;
  }

  bool has_one_size() const { return fit != Fit::kOwnSize && fit != Fit::kOwnShape; }
  bool is_random() const { return fit == Fit::kRandomCrop || (flip > 0 && flip < 1); }
  int channel_count() const { return channels == Channels::kGray ? 1 : 3; }
};

inline double for_channel(const PerChannel& values, int channel) {
  return values[values.size() == 1 ? 0 : channel];
}

/// Reads a side of a square, [height, width], or an object with those two keys.
Size read_size(const JsonValue& value);

/// Replaces the options that the object names. Throws on any other key than those and "preset".
void read_options(const JsonValue& options, Recipe& recipe);

/// Throws if the recipe is incomplete, or its options contradict each other.
void check(const Recipe& recipe);

std::string to_json(const Recipe& recipe);

}  // namespace smalti::image
