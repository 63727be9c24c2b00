#include "smalti/preprocess.h"

#include <algorithm>

#include "base/clock.h"
#include "base/fail.h"
#include "base/function_ref.h"
#include "image/bytes.h"
#include "image/codecs/decoder.h"
#include "image/conversion.h"
#include "image/device.h"
#include "image/recipe/augmentation.h"
#include "image/recipe/placement.h"
#include "image/recipe/recipe_source.h"
#include "image/recipe/tensor_writer.h"
#include "image/resize/resampler.h"
#include "smalti/error.h"

namespace smalti {
namespace image {

namespace {

Shape sample_shape(const Recipe& recipe) {
  const auto [width, height] = recipe.size;
  if (recipe.layout == Layout::kNchw) return {recipe.channel_count(), height, width};
  return {height, width, recipe.channel_count()};
}

[[noreturn]] void fail_for_varying_size() {
  fail<UnsupportedError>(
      "this recipe gives each image its own size, so images cannot share a batch: take them one at "
      "a time, or give the recipe a size");
}

}  // namespace

/// A recipe, ready to run.
class PreparedRecipe {
 public:
  /// Gives a part of the stored image.
  using Fetch = FunctionRef<Pixels(const Region&, Workspace&)>;

  /// A file whose header has been read.
  struct Opened {
    std::unique_ptr<Decoder> decoder;
    Orientation orientation;
    /// For the image at full size, which the decoder's need not be.
    Augmentation chosen;
  };

  explicit PreparedRecipe(Recipe recipe)
      : recipe_(std::move(recipe)), format_(tensor_format_of(recipe_)) {}

  const Recipe& recipe() const { return recipe_; }
  const TensorFormat& format() const { return format_; }

  Opened open(std::span<const std::byte> encoded, const Draw& draw) const {
    std::unique_ptr<Decoder> decoder = open_image(as_chars(encoded));
    const Orientation orientation = recipe_.exif ? decoder->orientation() : Orientation{};
    const Size upright = orientation.turn(decoder->size());
    const Augmentation chosen(recipe_, upright, draw);
    if (recipe_.fast_decode) {
      const Size crop = chosen.crop.size();
      const Size resized = Placement(recipe_, crop).resized;
      decoder->reduce_towards(
          orientation.turn(Size{ceil_div(resized.width * upright.width, crop.width),
                                ceil_div(resized.height * upright.height, crop.height)}));
    }
    return {std::move(decoder), orientation, chosen};
  }

  /// A part of a file's stored image, with the recipe's range and background.
  Pixels decode(Decoder& decoder, const Region& region, Workspace& workspace) const {
    const Decoder::Samples samples = decoder.samples();
    if (samples.bytes() == 2 && recipe_.bits % 16 != 0) {
      return converted(decoder.decode_samples(workspace).crop(region), /*is_wide=*/true, workspace);
    }
    if (!samples.may_be_transparent || recipe_.background.empty())
      return decoder.decode(region, workspace);
    return converted(decoder.decode_with_alpha(workspace).crop(region), /*is_wide=*/false,
                     workspace);
  }

  Pixels converted(Pixels pixels, bool is_wide, Workspace& workspace) const {
    if (is_wide) pixels = narrowed(pixels, recipe_.bits > 0 ? recipe_.bits : 16, workspace);
    if (recipe_.background.empty()) return pixels;
    const auto part = [&](int channel) {
      return static_cast<uint8_t>(for_channel(recipe_.background, channel));
    };
    return laid_on(pixels, {part(0), part(1), part(2)}, workspace);
  }

  Geometry run(Size stored, Orientation orientation, const Augmentation& chosen, Fetch fetch,
               const Destination& out) const {
    if (!recipe_.has_one_size()) {
      if (out.sized == nullptr) fail_for_varying_size();
      Recipe fixed = recipe_;
      fixed.size = Placement(recipe_, chosen.image).resized;
      fixed.fit = Fit::kStretch;
      check(fixed);
      Shape shape = sample_shape(fixed);
      shape.insert(shape.begin(), 1);
      *out.sized = {fixed.dtype, std::move(shape)};
      return PreparedRecipe(fixed).run(stored, orientation, chosen, fetch, {out.sized->data()});
    }
    const Region crop = chosen.crop_of(orientation.turn(stored));
    const Region part = orientation.stored_part(crop, stored);
    const Placement placement(recipe_, crop.size());
    const Resampler resampler(part.size(), orientation, placement.resized, placement.kept,
                              recipe_.filter);
    Workspace workspace;
    const Pixels pixels = fetch(resampler.source().moved(part.x.begin, part.y.begin), workspace);
    const Unfinished image = {pixels, recipe_.channels == Channels::kGray && pixels.has_colour(),
                              resampler, placement.covered, chosen.flip};
    out.batch != nullptr ? out.batch->write(out.row, image) : finish(image, workspace, out.memory);
    return geometry_of(chosen, placement);
  }

 private:
  void finish(const Unfinished& image, Workspace& workspace, void* out) const {
    Pixels pixels = image.pixels;
    if (image.greys) {
      uint8_t* grey = workspace.buffer(Workspace::kGrey, pixels.size.width * pixels.size.height);
      copy_as_grey(pixels, grey);
      pixels = {grey, pixels.size, 1};
    }
    const Orientation flip{.mirror_x = image.flips};
    write_tensor(format_, flip.turn(image.resampler.run(pixels, workspace)),
                 flip.stored_part(image.covered, recipe_.size), out);
  }

  Geometry geometry_of(const Augmentation& chosen, const Placement& placement) const {
    const auto axis = [](int64_t resized, Range crop, Range covered, Range kept) {
      const double scale = static_cast<double>(resized) / static_cast<double>(crop.size());
      return std::pair(scale, static_cast<double>(covered.begin - kept.begin) -
                                  static_cast<double>(crop.begin) * scale);
    };
    auto [scale_x, offset_x] =
        axis(placement.resized.width, chosen.crop.x, placement.covered.x, placement.kept.x);
    const auto [scale_y, offset_y] =
        axis(placement.resized.height, chosen.crop.y, placement.covered.y, placement.kept.y);
    if (chosen.flip) {
      scale_x = -scale_x;
      offset_x = static_cast<double>(recipe_.size.width) - offset_x;
    }
    return {chosen.image.width, chosen.image.height, scale_x, scale_y, offset_x, offset_y};
  }

  Recipe recipe_;
  TensorFormat format_;
};

namespace {

template <class Image>
Tensor batch_of_one(const Preprocess& recipe, const Image& image) {
  if (Tensor sized; !recipe.has_one_size()) {
    PreprocessInternals::apply(recipe, image, {.sized = &sized});
    return sized;
  }
  Shape shape = recipe.shape();
  shape.insert(shape.begin(), 1);
  Tensor batch(recipe.dtype(), std::move(shape));
  recipe.apply(image, batch.data());
  return batch;
}

}  // namespace

const Recipe& PreprocessInternals::options_of(const Preprocess& recipe) {
  return recipe.prepared_->recipe();
}

std::unique_ptr<DeviceBatch> PreprocessInternals::new_batch(const Preprocess& recipe,
                                                            const Gpu& gpu, int64_t rows) {
  return std::unique_ptr<DeviceBatch>(
      SMALTI_CUDA_FUNCTION(smalti_cuda_new_batch)(gpu, recipe.prepared_->format(), rows));
}

Geometry PreprocessInternals::apply(const Preprocess& recipe, std::span<const std::byte> encoded,
                                    const Destination& out, PreprocessTimes* times,
                                    const Draw& draw) {
  const double start = now();
  const PreparedRecipe::Opened file = recipe.prepared_->open(encoded, draw);
  double decoding = now() - start;
  const auto decode = [&](const Region& region, Workspace& workspace) {
    const double before = now();
    const Pixels pixels = recipe.prepared_->decode(*file.decoder, region, workspace);
    decoding += now() - before;
    return pixels;
  };
  const Geometry geometry =
      recipe.prepared_->run(file.decoder->size(), file.orientation, file.chosen, decode, out);
  if (times != nullptr) {
    times->decode += decoding;
    times->preprocess += now() - start - decoding;
  }
  return geometry;
}

Geometry PreprocessInternals::apply(const Preprocess& recipe, const Tensor& pixels,
                                    const Destination& out, PreprocessTimes* times,
                                    const Draw& draw) {
  const double start = now();
  const Pixels source = pixels_of(pixels, /*allows_wide=*/true);
  const auto crop = [&](const Region& region, Workspace& workspace) {
    return recipe.prepared_->converted(source.crop(region), pixels.dtype() == DType::kUint16,
                                       workspace);
  };
  const Augmentation chosen(recipe.prepared_->recipe(), source.size, draw);
  const Geometry geometry = recipe.prepared_->run(source.size, {}, chosen, crop, out);
  if (times != nullptr) times->preprocess += now() - start;
  return geometry;
}

}  // namespace image

Preprocess::Preprocess(std::shared_ptr<const image::PreparedRecipe> prepared)
    : prepared_(std::move(prepared)) {}

Preprocess Preprocess::parse(std::string_view recipe, std::string_view changes) {
  return Preprocess(std::make_shared<image::PreparedRecipe>(image::read_recipe(recipe, changes)));
}

std::string Preprocess::to_json() const { return image::to_json(prepared_->recipe()); }

DType Preprocess::dtype() const { return prepared_->recipe().dtype; }

bool Preprocess::is_random() const { return prepared_->recipe().is_random(); }

bool Preprocess::has_one_size() const { return prepared_->recipe().has_one_size(); }

Shape Preprocess::shape() const {
  if (!has_one_size()) image::fail_for_varying_size();
  return image::sample_shape(prepared_->recipe());
}

Tensor Preprocess::operator()(std::span<const std::byte> encoded) const {
  return image::batch_of_one(*this, encoded);
}

Tensor Preprocess::operator()(const Tensor& pixels) const {
  return image::batch_of_one(*this, pixels);
}

Geometry Preprocess::apply(std::span<const std::byte> encoded, void* out, PreprocessTimes* times,
                           const Draw& draw) const {
  return image::PreprocessInternals::apply(*this, encoded, {out}, times, draw);
}

Geometry Preprocess::apply(const Tensor& pixels, void* out, PreprocessTimes* times,
                           const Draw& draw) const {
  return image::PreprocessInternals::apply(*this, pixels, {out}, times, draw);
}

size_t Preprocess::working_bytes(std::span<const std::byte> encoded) const {
  try {
    const image::PreparedRecipe::Opened file = prepared_->open(encoded, {});
    // The first pass keeps one side of the image, and the second has the tensor's size.
    const image::Size image = file.decoder->size();
    const image::Size tensor = prepared_->recipe().size;
    const int64_t passes =
        std::max(image.width, image.height) * std::max(tensor.width, tensor.height) +
        tensor.width * tensor.height;
    return file.decoder->working_bytes() + 4 * passes;
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace smalti
