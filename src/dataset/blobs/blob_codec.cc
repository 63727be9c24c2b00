#include "dataset/blobs/blob_codec.h"

#include <algorithm>

#include "base/fail.h"
#include "dataset/blobs/array_blobs.h"
#include "dataset/blobs/npy.h"
#include "image/codecs/decoder.h"
#include "image/recipe/recipe.h"

namespace smalti::dataset {
namespace {

using Kind = Field::Kind;

constexpr auto kFresh = [](DType dtype, const Shape& shape) { return Tensor(dtype, shape); };

Tensor copy_of(std::span<const std::byte> bytes, Tensor out) {
  std::ranges::copy(bytes, static_cast<std::byte*>(out.data()));
  return out;
}

Tensor raw_bytes(std::string_view bytes, Allocate allocate) {
  return copy_of(std::as_bytes(std::span(bytes)),
                 allocate(DType::kUint8, Shape{std::ssize(bytes)}));
}

Tensor room_for(const Field& field, DType dtype, const Shape& shape, Allocate allocate) {
  field.check_value(name_of(dtype), shape);
  return allocate(dtype, shape);
}

size_t axes_of(const Field& field) { return field.shape ? field.shape->size() : 0; }

bool wants_rgb(const Field& field) {
  return field.dtype == "uint8" && axes_of(field) == 3 && field.shape->back() == 3;
}

Tensor from_pixels(const Field& field, const image::Pixels& pixels, DType dtype,
                   Allocate allocate) {
  const auto [width, height] = pixels.size;
  if (wants_rgb(field)) {
    Tensor out = room_for(field, DType::kUint8, {height, width, 3}, allocate);
    image::copy_as_rgb(pixels, static_cast<uint8_t*>(out.data()));
    return out;
  }
  Shape shape = {height, width, pixels.channels / static_cast<int>(size_of(dtype))};
  if (shape.back() == 1 && axes_of(field) != 3) shape.pop_back();
  Tensor out = room_for(field, dtype, shape, allocate);
  image::copy_dense(pixels, static_cast<uint8_t*>(out.data()));
  return out;
}

Tensor from_image_file(const Field& field, std::string_view file, Allocate allocate,
                       bool turns = true) {
  const std::unique_ptr<image::Decoder> decoder = image::open_image(file);
  image::Workspace workspace;
  const image::Pixels stored =
      wants_rgb(field) ? decoder->decode(image::Region::all_of(decoder->size()), workspace)
                       : decoder->decode_samples(workspace);
  return from_pixels(field, turns ? decoder->orientation().turn(stored) : stored,
                     decoder->samples().dtype, allocate);
}

Tensor from_array(const Field& field, const Blob& blob, const Blob::Array& array,
                  Allocate allocate) {
  if (field.kind() == Kind::kImage && array.dtype == DType::kUint8 && array.shape.size() > 1) {
    return from_pixels(field, image::pixels_of({array.dtype, array.shape, blob.bytes.data()}),
                       array.dtype, allocate);
  }
  Shape shape = array.shape;
  if (shape.size() == 1 && axes_of(field) > 1) {
    shape = shape_for(field.shape.value_or(shape), shape.front()).value_or(shape);
  } else if (shape.size() == axes_of(field)) {
    // An empty list does not show how long the lists inside it would be.
    for (size_t axis = 1; axis < shape.size(); ++axis) {
      if (array.shape[axis - 1] == 0) shape[axis] = std::max<int64_t>(field.shape->at(axis), 0);
    }
  }
  return copy_of(blob.bytes, room_for(field, array.dtype, shape, allocate));
}

Tensor from_npy(const Field& field, std::string_view file, Allocate allocate) {
  const NpyArray array(file);
  const std::optional<DType> dtype = dtype_named(array.dtype);
  if (!dtype) {
    require(!field.element(), "expected {}, but got an array of {}", describe(field), array.dtype);
    return raw_bytes(file, allocate);
  }
  Tensor out = room_for(field, *dtype, array.shape, allocate);
  array.copy_to(out.data());
  return out;
}

bool is_array_file(const Blob& blob) { return is_npy(blob.text()) || is_npz(blob.text()); }

Tensor pixels_in_array_file(const Blob& blob) {
  return decode_blob({"", "uint8", std::nullopt, "ndarray"}, blob);
}

}  // namespace

Tensor decode_blob(const Field& field, const Blob& blob, Allocate allocate) {
  if (field.is_list_of_images()) {
    std::vector<Tensor> images;
    for (const Blob& item : items_of(blob)) {
      if (!item.error.empty()) throw InvalidInputError(item.error);
      images.push_back(from_image_file(field, item.text(), allocate));
    }
    return Tensor::sequence(field.element().value(), std::move(images));
  }
  require(!blob.is_null || field.kind() == Kind::kImage, "the value is null");
  if (!blob.error.empty()) throw InvalidInputError(blob.error);
  if (blob.array) return from_array(field, blob, *blob.array, allocate);
  switch (field.kind()) {
    case Kind::kImage:
      return is_npy(blob.text()) ? from_pixels(field, image::pixels_of(pixels_in_array_file(blob)),
                                               DType::kUint8, allocate)
                                 : from_image_file(field, blob.text(), allocate);
    case Kind::kNpy:
    case Kind::kNpz:
      return is_npz(blob.text()) ? from_npy(field, from_npz(blob.text()), allocate)
                                 : from_npy(field, blob.text(), allocate);
    case Kind::kBytes: return raw_bytes(blob.text(), allocate);
    default: fail("expected {}, but got bytes", describe(field));
  }
}

Tensor decode_blob(const Field& field, const Blob& blob) {
  return decode_blob(field, blob, kFresh);
}

Tensor decode_image(const Blob& blob) {
  if (!blob.array && is_array_file(blob)) return pixels_in_array_file(blob);
  return decode_blob({"", "uint8", Shape{kAnySize, kAnySize, 3}, "image"}, blob);
}

int64_t decoding_bytes(const Field& field, const Blob& blob) {
  try {
    int64_t bytes = 0;
    for (const Blob& item : blob.is_list ? items_of(blob) : std::vector<Blob>())
      bytes += decoding_bytes(field, item);
    if (blob.array || !blob.error.empty()) return bytes + std::ssize(blob.bytes);
    if (field.kind() == Kind::kImage) {
      const std::unique_ptr<image::Decoder> decoder = image::open_image(blob.text());
      const image::Decoder::Samples samples = decoder->samples();
      const image::Size size = decoder->size();
      return decoder->working_bytes() +
             size.width * size.height * std::max(samples.channels * samples.bytes(), 3);
    }
    return field.kind() == Kind::kNpz ? 2 * unpacked_size(blob.text()) : std::ssize(blob.bytes);
  } catch (const Error&) {
    return 0;
  }
}

Geometry preprocess_blob(const Preprocess& recipe, const Field& field, const Blob& blob,
                         const image::Destination& out, PreprocessTimes* times, const Draw& draw) {
  if (!blob.error.empty()) throw InvalidInputError(blob.error);
  const auto apply = [&](const auto& image) {
    return image::PreprocessInternals::apply(recipe, image, out, times, draw);
  };
  const image::Recipe& options = image::PreprocessInternals::options_of(recipe);
  const bool is_plane = axes_of(field) == 2 || (axes_of(field) == 3 && field.shape->back() == 1);
  require(!is_plane || field.dtype != "uint16" || options.filter != image::Filter::kNearest ||
              options.bits > 0,
          "16-bit values may be classes or brightness: give the recipe bits=8 to keep those up to "
          "255, or bits=16 to scale them");
  // Only the field knows a flat list's shape.
  if (blob.array && blob.array->shape.size() == 1) return apply(decode_blob(field, blob));
  if (blob.array) return apply(Tensor(blob.array->dtype, blob.array->shape, blob.bytes.data()));
  if (is_array_file(blob)) return apply(pixels_in_array_file(blob));
  if (is_plane && image::open_image(blob.text())->samples().is_indexed) {
    return apply(from_image_file(field, blob.text(), kFresh, options.exif));
  }
  return apply(blob.bytes);
}

}  // namespace smalti::dataset
