// A recipe that turns an image into a model's input, with the same bits wherever it is used.
//
//   const Preprocess recipe = Preprocess::parse("imagenet");
//   Tensor batch = recipe(jpeg_bytes);  // float32[1,3,224,224]
//
// A recipe is immutable, cheap to copy, and may be used from many threads at once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "smalti/tensor.h"

namespace smalti {

namespace image {
class PreparedRecipe;
struct PreprocessInternals;
}  // namespace image

/// Where the upright original lies in the tensor: tensor coordinate = original * scale + offset.
struct Geometry {
  int64_t width = 0;
  int64_t height = 0;
  double scale_x = 1;
  double scale_y = 1;
  double offset_x = 0;
  double offset_y = 0;
};

/// All that a recipe's random crop and flip depend on, besides the image's size.
struct Draw {
  uint64_t seed = 0;
  uint64_t epoch = 0;
  uint64_t row = 0;
};

/// In seconds.
struct PreprocessTimes {
  double decode = 0;
  double preprocess = 0;
};

class Preprocess {
 public:
  /// Takes a preset ("imagenet", "imagenet-train", "clip", "inception"), inline JSON, or the path
  /// of a JSON file or of a checkpoint's folder. The JSON is transformers', timm's,
  /// or Smalti's own options, such as {"preset": "imagenet", "fast_decode": true}.
  /// `changes` is a JSON object of options that replace the recipe's.
  static Preprocess parse(std::string_view recipe, std::string_view changes = "{}");

  /// Every option, in a canonical form that parse reads back as the same recipe.
  std::string to_json() const;

  DType dtype() const;
  /// It has not if each image keeps its own shape, as DETR's do. Then only operator() makes a
  /// tensor.
  bool has_one_size() const;
  /// Of one sample, without the batch axis.
  Shape shape() const;
  /// Whether it crops or flips at random, as training does.
  bool is_random() const;

  /// A batch of one, from an image file.
  Tensor operator()(std::span<const std::byte> encoded) const;
  /// A batch of one, from upright pixels: uint8[height, width], or uint8[height, width, channels]
  /// with the channels grey, grey and alpha, RGB or RGBA.
  Tensor operator()(const Tensor& pixels) const;

  /// Writes one sample to `out`, working on the calling thread alone. Adds its time to `times`.
  Geometry apply(std::span<const std::byte> encoded, void* out, PreprocessTimes* times = nullptr,
                 const Draw& draw = {}) const;
  Geometry apply(const Tensor& pixels, void* out, PreprocessTimes* times = nullptr,
                 const Draw& draw = {}) const;

  /// About how much memory `apply` needs for this file, judged from its header. It is 0 for a
  /// file that `apply` will refuse on reading the header; nothing is thrown.
  size_t working_bytes(std::span<const std::byte> encoded) const;

 private:
  friend struct image::PreprocessInternals;
  explicit Preprocess(std::shared_ptr<const image::PreparedRecipe> prepared);

  std::shared_ptr<const image::PreparedRecipe> prepared_;
};

}  // namespace smalti
