#include "predict/feeds.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/dtype.h"
#include "base/fail.h"
#include "base/shape.h"
#include "dataset/blobs/array_blobs.h"
#include "dataset/blobs/blob_codec.h"
#include "dataset/schema/columns.h"
#include "dataset/schema/inferred_fields.h"
#include "dataset/storage/buffer_pool.h"
#include "image/recipe/recipe.h"
#include "ops/framework/visit.h"

namespace smalti::job {
namespace {

using dataset::Blob;
using dataset::kAnySize;

bool can_convert(DType from, DType to) {
  return from == to ||
         (from != DType::kFloat16 && to != DType::kFloat16 && (is_real(to) || !is_real(from)));
}

[[noreturn]] void fail_to_fit(const std::string& value, DType dtype) {
  fail("{} does not fit in {}", value, name_of(dtype));
}

/// Reals are rounded. A number that the type cannot hold is an error.
void convert(const Tensor& from, DType to, std::byte* out) {
  if (from.dtype() == to) {
    std::copy_n(static_cast<const std::byte*>(from.data()), from.size_bytes(), out);
    return;
  }
  ops::visit(from.dtype(), [&]<class From>(From /*zero*/) {
    ops::visit(to, [&]<class T>(T /*zero*/) {
      for (int64_t i = 0; i < from.size(); ++i) {
        const From value = static_cast<const From*>(from.data())[i];
        bool fits = true;
        if constexpr (std::is_floating_point_v<T>) {
          fits =
              std::isinf(reinterpret_cast<T*>(out)[i] = static_cast<T>(value)) == std::isinf(value);
        } else if constexpr (std::is_integral_v<From>) {
          fits = std::in_range<T>(value) && (to != DType::kBool || value <= 1);
          // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8 is a number.
          reinterpret_cast<T*>(out)[i] = static_cast<T>(value);
        }
        if (!fits) fail_to_fit(fmt::to_string(value), to);
      }
    });
  });
}

bool allows(const Shape& declared, const Shape& shape) {
  return std::equal(
      declared.begin(), declared.end(), shape.begin(), shape.end(),
      [](int64_t wanted, int64_t size) { return wanted == kAnySize || wanted == size; });
}

Shape image_shape(const Preprocess& recipe) {
  if (recipe.has_one_size()) return recipe.shape();
  const image::Recipe& options = image::PreprocessInternals::options_of(recipe);
  Shape shape = {kAnySize, kAnySize};
  shape.insert(options.layout == image::Layout::kNchw ? shape.begin() : shape.end(),
               options.channel_count());
  return shape;
}

}  // namespace

std::string describe_all(const std::vector<ValueInfo>& values) {
  std::vector<std::string> texts;
  texts.reserve(values.size());
  for (const ValueInfo& value : values) {
    texts.push_back(fmt::format("\"{}\" {}", value.name, describe(value)));
  }
  return fmt::to_string(fmt::join(texts, ", "));
}

Feeds::Feeds(const Model& model, const dataset::Source& source, std::optional<Preprocess> recipe,
             const PredictOptions& options)
    : source_(source), recipe_(std::move(recipe)) {
  require(recipe_ || (!options.geometry && options.image.empty()),
          "the image column and geometry need a recipe: give the option preprocess");
  require(!recipe_ || !recipe_->is_random(),
          "the recipe crops or flips at random, which is for training; predict with one such as "
          "imagenet");
  choose_columns(model, options);
  for (size_t i = 0; i < feeds_.size(); ++i) fit(feeds_[i], image_ == i);
  const int64_t batch = batch_axis_ ? batch_axis_->size.value_or(1) : 1;
  for (const Feed& feed : feeds_) {
    if (batch <= 1 || (feed.has_batch_axis && feed.sample_bytes)) continue;
    fail<UnsupportedError>(
        "the model takes {} rows at once, but its input \"{}\" is {}, so they cannot be stacked",
        batch, feed.input.name, describe(feed.input));
  }
}

void Feeds::choose_columns(const Model& model, const PredictOptions& options) {
  const std::vector<ValueInfo>& inputs = model.inputs();
  require(!inputs.empty(), "the model has no input");
  for (const auto& entry : options.inputs) {
    require(std::ranges::find(inputs, entry.first, &ValueInfo::name) != inputs.end(),
            "the model has no input \"{}\"; it takes {}", entry.first, describe_all(inputs));
  }
  const arrow::Schema& schema = source_.schema();
  const dataset::ColumnPath images =
      recipe_ ? dataset::choose_image_column(source_, options.image) : dataset::ColumnPath();
  std::vector<ValueInfo> unfed;
  for (const ValueInfo& input : inputs) {
    if (input.is_sequence)
      fail<UnsupportedError>("predict cannot feed the sequence \"{}\"", input.name);
    Feed& feed = feeds_.emplace_back(Feed{input});
    if (const auto named = options.inputs.find(input.name); named != options.inputs.end()) {
      feed.column = dataset::find_column(schema, named->second);
    } else if (schema.GetFieldByName(input.name) && (!recipe_ || inputs.size() != 1)) {
      feed.column = {input.name};
    }
    if (!feed.column.empty() && feed.column != images) {
      feed.field = dataset::field_of(source_, feed.column);
      // Images are never fed as they are stored, as no model expects that.
      if (feed.field.kind() != dataset::Field::Kind::kImage) continue;
    }
    feed.column = images;
    // Only what is declared makes an image a mask.
    const std::vector<dataset::Field>& declared = source_.contents().declared;
    const auto field = std::ranges::find(declared, dataset::dotted(images), &dataset::Field::name);
    feed.field = field != declared.end() ? dataset::field_of(source_, images) : dataset::Field();
    image_ = feeds_.size() - 1;
    unfed.push_back(input);
  }

  if (!recipe_ && unfed.size() == 1) {
    fail<NoRecipeError>(
        "the option preprocess is required to make {} from images, as a wrong guess would give "
        "wrong answers that look right. Give imagenet, clip, inception, the model's "
        "preprocessor_config.json, or JSON such "
        "as "
        R"('{{"size": [240, 320], "fit": "stretch", "scale": 1, "mean": 127, "std": 128}}'. )"
        "To feed it a column of numbers, name that with the option inputs",
        describe_all(unfed));
  }
  require(unfed.size() <= 1,
          "no column is named for the inputs {}; choose them with the option inputs "
          "from: {}",
          describe_all(unfed), fmt::join(schema.field_names(), ", "));
  require(!recipe_ || image_, "every input has a column of numbers, so the recipe has no use");
}

void Feeds::fit(Feed& feed, bool is_image) {
  const ValueInfo& input = feed.input;
  const std::optional<Shape> given = is_image ? image_shape(recipe_.value()) : feed.field.shape;
  std::vector<Dimension> axes =
      input.shape.value_or(std::vector<Dimension>(given ? given->size() + 1 : 1));
  feed.has_batch_axis = !axes.empty() && (!given || axes.size() > given->size());
  if (feed.has_batch_axis) {
    if (!batch_axis_ || axes.front().size) batch_axis_ = axes.front();
    axes.erase(axes.begin());
  }
  Shape sample;
  for (const Dimension& axis : axes) sample.push_back(axis.size.value_or(kAnySize));

  if (is_image) {
    const DType dtype = recipe_.value().dtype();
    require(input.dtype == dtype && allows(sample, given.value()),
            "the model's input \"{}\" is {}, but the recipe makes each image {}", input.name,
            describe(input), describe(dtype, given.value()));
    sample = given.value();
  } else {
    const std::optional<DType> element = feed.field.element();
    // A flat list or a single number may take the input's shape.
    require(element && can_convert(*element, input.dtype) &&
                (!given || given->size() <= 1 || given->size() == sample.size()) &&
                (!given || given->size() <= sample.size()),
            "the model's input \"{}\" is {}, but each row of column \"{}\" is {}", input.name,
            describe(input), dataset::dotted(feed.column), describe(feed.field));
  }
  if (!input.shape && !given) return;
  if (std::ranges::count(sample, kAnySize) == 0)
    feed.sample_bytes = checked_bytes(input.dtype, sample);
  feed.sample = std::move(sample);
}

std::string Feeds::summary() const {
  std::string text;
  for (const Feed& feed : feeds_) {
    // Images give the same rows whatever their column is called, and in any kind of dataset.
    const bool is_image = image_ && &feed == &feeds_[*image_];
    text += fmt::format("{} {} {}\n", feed.input.name, is_image ? "" : dataset::dotted(feed.column),
                        dataset::describe(feed.field));
  }
  return text;
}

std::vector<dataset::ColumnPath> Feeds::columns() const {
  std::vector<dataset::ColumnPath> paths;
  paths.reserve(feeds_.size());
  for (const Feed& feed : feeds_) paths.push_back(feed.column);
  return paths;
}

int64_t Feeds::fixed_bytes() const {
  size_t bytes = 0;
  for (const Feed& feed : feeds_) bytes += feed.sample_bytes.value_or(0);
  return static_cast<int64_t>(bytes);
}

int64_t Feeds::working_bytes(std::span<const Blob> blobs) const {
  int64_t largest = 0;
  for (size_t i = 0; i < blobs.size(); ++i) {
    const size_t index = i % feeds_.size();
    largest =
        std::max(largest, image_ == index
                              ? static_cast<int64_t>(recipe_.value().working_bytes(blobs[i].bytes))
                              : 2 * dataset::decoding_bytes(feeds_[index].field, blobs[i]));
  }
  return largest;
}

std::vector<Tensor> Feeds::new_inputs(int64_t batch) const {
  std::vector<Tensor> inputs(feeds_.size());
  for (size_t i = 0; i < feeds_.size(); ++i) {
    if (!feeds_[i].sample_bytes) continue;
    Shape shape = feeds_[i].sample.value();
    if (feeds_[i].has_batch_axis) shape.insert(shape.begin(), batch);
    inputs[i] = {feeds_[i].input.dtype, std::move(shape)};
  }
  return inputs;
}

void Feeds::put_numbers(const Feed& feed, const Blob& blob, Tensor& input, int64_t row) {
  const Tensor numbers = dataset::decode_blob(feed.field, blob);
  Shape shape = numbers.shape();
  if (feed.sample && shape.size() <= 1 && shape.size() < feed.sample->size()) {
    shape = dataset::shape_for(*feed.sample, numbers.size()).value_or(shape);
  }
  if (!allows(feed.sample.value_or(shape), shape)) {
    fail("the input is {}, but the row is {}", describe(feed.input),
         describe(numbers.dtype(), numbers.shape()));
  }
  if (!feed.sample_bytes) {
    if (feed.has_batch_axis) shape.insert(shape.begin(), 1);
    input = {feed.input.dtype, std::move(shape)};
  }
  convert(numbers, input.dtype(),
          static_cast<std::byte*>(input.data()) + row * feed.sample_bytes.value_or(0));
}

std::unique_ptr<image::DeviceBatch> Feeds::new_device_batch(const Gpu& gpu, int64_t batch) const {
  if (!recipe_ || !recipe_->has_one_size()) return nullptr;
  return image::PreprocessInternals::new_batch(*recipe_, gpu, batch);
}

std::string Feeds::fill(std::span<const Blob> blobs, Batch& batch, int64_t row, Geometry& geometry,
                        dataset::StageClock& clock) const {
  std::vector<Tensor>& inputs = batch.inputs;
  for (size_t i = 0; i < feeds_.size(); ++i) {
    const Feed& feed = feeds_[i];
    std::string error = dataset::try_image(blobs[i], clock, [&](PreprocessTimes& times) {
      if (image_ != i) return put_numbers(feed, blobs[i], inputs[i], row);
      std::byte* sample =
          static_cast<std::byte*>(inputs[i].data()) + row * feed.sample_bytes.value_or(0);
      geometry = dataset::preprocess_blob(recipe_.value(), feed.field, blobs[i],
                                          {sample, batch.images, row, &inputs[i]}, &times);
    });
    if (error.empty()) continue;
    if (is_images_alone()) return error;
    return fmt::format("column \"{}\": {}", dataset::dotted(feed.column),
                       image_ != i && blobs[i].is_null ? "the value is null" : error);
  }
  return "";
}

void Feeds::fill_with_zeros(Batch& batch, int64_t row) const {
  for (size_t i = 0; i < feeds_.size(); ++i) {
    const size_t bytes = feeds_[i].sample_bytes.value_or(0);
    if (image_ == i && batch.images != nullptr) {
      batch.images->clear(row);
    } else {
      std::fill_n(static_cast<std::byte*>(batch.inputs[i].data()) + row * bytes, bytes,
                  std::byte{0});
    }
  }
}

void Feeds::finish(Batch& batch) const {
  if (batch.images == nullptr) return;
  Tensor& input = batch.inputs[image_.value()];
  input = {input.dtype(), input.shape(), batch.images->finish()};
}

bool Feeds::has_fixed_shapes() const {
  return std::ranges::all_of(feeds_,
                             [](const Feed& feed) { return feed.sample_bytes.has_value(); });
}

void Feeds::visit_rows(const std::vector<int64_t>& rows, int64_t batch,
                       FunctionRef<bool(std::vector<Tensor>)> take) const {
  const dataset::Source& whole = source_.whole();  // so that all shards find the same
  dataset::BufferPool pool;
  std::vector<std::unique_ptr<dataset::BlobCursor>> cursors;
  cursors.reserve(feeds_.size());
  for (const Feed& feed : feeds_) cursors.push_back(whole.read_blobs(feed.column, &pool));
  for (const int64_t row : rows) {
    std::vector<Blob> blobs;
    blobs.reserve(cursors.size());
    for (const auto& cursor : cursors) blobs.push_back(cursor->at(row));
    Batch filled = {new_inputs(batch)};
    Geometry geometry;
    dataset::StageClock clock;
    bool is_good = true;
    for (int64_t place = 0; is_good && place < batch; ++place)
      is_good = fill(blobs, filled, place, geometry, clock).empty();
    if (is_good && !take(std::move(filled.inputs))) return;
  }
}

std::vector<std::vector<Tensor>> Feeds::examples(int64_t batch, size_t count) const {
  constexpr int64_t kRowsToTry = 64;
  std::vector<int64_t> rows(count > 0 ? std::min(source_.whole().rows(), kRowsToTry) : 0);
  std::iota(rows.begin(), rows.end(), 0);
  std::vector<std::vector<Tensor>> examples;
  visit_rows(rows, batch, [&](std::vector<Tensor> inputs) {
    const auto has_its_shapes = [&](const std::vector<Tensor>& earlier) {
      return std::ranges::equal(earlier, inputs, {}, &Tensor::shape, &Tensor::shape);
    };
    if (has_fixed_shapes() || std::ranges::none_of(examples, has_its_shapes))
      examples.push_back(std::move(inputs));
    return examples.size() < count;
  });
  return examples;
}

std::vector<std::vector<Tensor>> Feeds::sample(int64_t batch, int64_t part) const {
  constexpr size_t kMostBytes = size_t{128} << 20;
  constexpr int64_t kTriesForEach = 4;
  // So that the check takes a small part of the job's time.
  const int64_t all = source_.whole().rows();
  const int64_t wanted = std::clamp<int64_t>(all / 64, 4, 32);
  const dataset::Order order(all, {.shuffle = true});
  std::vector<int64_t> rows;
  for (int64_t at = part; at < std::min(all, 2 * kTriesForEach * wanted); at += 2)
    rows.push_back(order.row_at(at));
  std::vector<std::vector<Tensor>> sample;
  size_t bytes = 0;
  visit_rows(rows, batch, [&](std::vector<Tensor> inputs) {
    for (const Tensor& input : inputs) bytes += input.size_bytes();
    sample.push_back(std::move(inputs));
    return std::ssize(sample) < wanted && bytes < kMostBytes;
  });
  return sample;
}

}  // namespace smalti::job
