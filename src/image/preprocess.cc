#include "smalti/preprocess.h"

#include <algorithm>

#include "base/clock.h"
#include "base/function_ref.h"
#include "image/bytes.h"
#include "image/decoder.h"
#include "image/placement.h"
#include "image/recipe_source.h"
#include "image/resampler.h"
#include "image/tensor_writer.h"
#include "smalti/error.h"

namespace smalti {
namespace image {

/// A recipe, ready to run.
class Pipeline {
 public:
  /// Gives a part of the stored image.
  using Fetch = FunctionRef<Pixels(const Region&, Workspace&)>;

  /// A file whose header has been read.
  struct Opened {
    std::unique_ptr<Decoder> decoder;
    Orientation orientation;
    /// At full size, which the decoder's need not be.
    Size upright;
  };

  explicit Pipeline(Recipe recipe) : recipe_(std::move(recipe)), writer_(recipe_) {}

  const Recipe& recipe() const { return recipe_; }

  Opened open(std::span<const std::byte> encoded) const {
    std::unique_ptr<Decoder> decoder = open_image(as_chars(encoded));
    const Orientation orientation = recipe_.exif ? decoder->orientation() : Orientation{};
    const Size upright = orientation.turn(decoder->size());
    if (recipe_.fast_decode) {
      decoder->reduce_towards(orientation.turn(Placement(recipe_, upright).resized));
    }
    return {std::move(decoder), orientation, upright};
  }

  Placement run(Size stored, Orientation orientation, Fetch fetch, void* out) const {
    const Placement placement(recipe_, orientation.turn(stored));
    const Resampler resampler(stored, orientation, placement.resized, placement.kept,
                              recipe_.filter);
    Workspace workspace;
    Pixels pixels = fetch(resampler.source(), workspace);
    if (recipe_.channels == Channels::kGray && pixels.has_colour()) {
      uint8_t* grey = workspace.buffer(Workspace::kGrey, pixels.size.width * pixels.size.height);
      copy_as_grey(pixels, grey);
      pixels = {grey, pixels.size, 1};
    }
    writer_.write(resampler.run(pixels, workspace), placement.covered, out);
    return placement;
  }

 private:
  Recipe recipe_;
  TensorWriter writer_;
};

namespace {

Geometry geometry_of(Size upright, const Placement& placement) {
  return {upright.width,
          upright.height,
          static_cast<double>(placement.resized.width) / static_cast<double>(upright.width),
          static_cast<double>(placement.resized.height) / static_cast<double>(upright.height),
          static_cast<double>(placement.covered.x.begin - placement.kept.x.begin),
          static_cast<double>(placement.covered.y.begin - placement.kept.y.begin)};
}

template <class Image>
Tensor batch_of_one(const Preprocess& recipe, const Image& image) {
  Shape shape = recipe.shape();
  shape.insert(shape.begin(), 1);
  Tensor batch(recipe.dtype(), std::move(shape));
  recipe.apply(image, batch.data());
  return batch;
}

}  // namespace
}  // namespace image

using image::Region;
using image::Workspace;

Preprocess::Preprocess(std::shared_ptr<const image::Pipeline> pipeline)
    : pipeline_(std::move(pipeline)) {}

Preprocess Preprocess::parse(std::string_view recipe, std::string_view changes) {
  return Preprocess(std::make_shared<image::Pipeline>(image::read_recipe(recipe, changes)));
}

std::string Preprocess::to_json() const { return image::to_json(pipeline_->recipe()); }

DType Preprocess::dtype() const { return pipeline_->recipe().dtype; }

Shape Preprocess::shape() const {
  const image::Recipe& recipe = pipeline_->recipe();
  const auto [width, height] = recipe.size;
  if (recipe.layout == image::Layout::kNchw) return {recipe.channel_count(), height, width};
  return {height, width, recipe.channel_count()};
}

Tensor Preprocess::operator()(std::span<const std::byte> encoded) const {
  return image::batch_of_one(*this, encoded);
}

Tensor Preprocess::operator()(const Tensor& pixels) const {
  return image::batch_of_one(*this, pixels);
}

Geometry Preprocess::apply(std::span<const std::byte> encoded, void* out,
                           PreprocessTimes* times) const {
  const double start = now();
  const image::Pipeline::Opened file = pipeline_->open(encoded);
  double decoding = now() - start;
  const auto decode = [&](const Region& region, Workspace& workspace) {
    const double before = now();
    const image::Pixels pixels = file.decoder->decode(region, workspace);
    decoding += now() - before;
    return pixels;
  };
  const auto placement = pipeline_->run(file.decoder->size(), file.orientation, decode, out);
  if (times != nullptr) {
    times->decode += decoding;
    times->preprocess += now() - start - decoding;
  }
  return image::geometry_of(file.upright, placement);
}

Geometry Preprocess::apply(const Tensor& pixels, void* out, PreprocessTimes* times) const {
  const double start = now();
  const image::Pixels source = image::pixels_of(pixels);
  const auto crop = [&](const Region& region, Workspace&) { return source.crop(region); };
  const auto placement = pipeline_->run(source.size, {}, crop, out);
  if (times != nullptr) times->preprocess += now() - start;
  return image::geometry_of(source.size, placement);
}

size_t Preprocess::working_bytes(std::span<const std::byte> encoded) const {
  try {
    const image::Pipeline::Opened file = pipeline_->open(encoded);
    // The first pass keeps one side of the image, and the second has the tensor's size.
    const image::Size image = file.decoder->size();
    const image::Size tensor = pipeline_->recipe().size;
    const int64_t passes =
        std::max(image.width, image.height) * std::max(tensor.width, tensor.height) +
        tensor.width * tensor.height;
    return file.decoder->working_bytes() + 4 * passes;
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace smalti
