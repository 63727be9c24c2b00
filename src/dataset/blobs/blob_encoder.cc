#include "dataset/blobs/blob_encoder.h"

#include "base/fail.h"
#include "dataset/blobs/blob_codec.h"
#include "dataset/blobs/npy.h"
#include "image/codecs/decoder.h"
#include "image/codecs/encoder.h"

namespace smalti::dataset {
namespace {

using image::Encoding;
using Kind = Field::Kind;

/// Any format will do for the codec "image", and what has to be encoded loses nothing.
Encoding encoding_for(const Field& field) {
  return field.codec == "jpeg"   ? Encoding::kJpeg
         : field.codec == "webp" ? Encoding::kWebp
                                 : Encoding::kPng;
}

/// To the field's own format and channels, which its schema asks for.
std::string encode_image(const Field& field, const Blob& blob) {
  const Tensor pixels = decode_blob(field, blob);
  if (!blob.array && has_format(field, blob.text())) {
    const image::Decoder::Samples samples = image::open_image(blob.text())->samples();
    const bool fits =
        samples.channels == (pixels.shape().size() == 3 ? pixels.shape().back() : 1) &&
        samples.dtype == pixels.dtype();
    if (fits || field.codec == "image") return std::string(blob.text());
  }
  return image::encode(pixels, {encoding_for(field), field.quality});
}

bool is_opaque(const image::Pixels& pixels) {
  for (int64_t y = 0; pixels.has_alpha() && y < pixels.size.height; ++y) {
    for (int64_t x = 0; x < pixels.size.width; ++x) {
      if (pixels.at(x, y)[pixels.channels - 1] != 255) return false;
    }
  }
  return true;
}

/// Empty if the encoding cannot hold the pixels' transparency.
std::string encode_all_of(const image::Pixels& pixels, image::EncodeOptions options) {
  const bool keeps_alpha = !is_opaque(pixels);
  if (keeps_alpha && options.encoding != Encoding::kPng &&
      (options.encoding == Encoding::kJpeg || !pixels.has_colour())) {
    return {};
  }
  const bool as_it_is =
      keeps_alpha || (pixels.channels == 1 && options.encoding != Encoding::kWebp);
  Tensor dense(DType::kUint8,
               {pixels.size.height, pixels.size.width, as_it_is ? pixels.channels : 3});
  (as_it_is ? image::copy_dense : image::copy_as_rgb)(pixels, static_cast<uint8_t*>(dense.data()));
  return image::encode(dense, options);
}

std::string copied_image(const Field& field, const Blob& blob, bool converts) {
  const image::EncodeOptions options = {encoding_for(field), field.quality};
  if (is_npy(blob.text()) && !blob.array) return encode_image(field, blob);
  if (blob.array) {
    if (blob.array->dtype != DType::kUint8 || blob.array->shape.size() < 2)
      return encode_image(field, blob);
    const auto pixels = image::pixels_of({DType::kUint8, blob.array->shape, blob.bytes.data()});
    std::string file = encode_all_of(pixels, options);
    return file.empty() ? encode_all_of(pixels, {Encoding::kPng}) : file;
  }
  const std::unique_ptr<image::Decoder> decoder = image::open_image(blob.text());
  const image::Decoder::Samples samples = decoder->samples();
  if (!converts || has_format(field, blob.text()) || samples.bytes() > 1 || samples.is_indexed) {
    decode_blob(field, blob);  // as a check
    return std::string(blob.text());
  }
  if (!samples.may_be_transparent && samples.channels != 1) return encode_image(field, blob);
  decode_blob(field, blob);
  image::Workspace workspace;
  const image::Pixels stored = samples.may_be_transparent ? decoder->decode_with_alpha(workspace)
                                                          : decoder->decode_samples(workspace);
  std::string file = encode_all_of(decoder->orientation().turn(stored), options);
  return file.empty() ? std::string(blob.text()) : file;
}

Tensor stored_form(const Field& field, const Blob& blob, FunctionRef<std::string()> encode) {
  if (blob.is_null) {
    require(field.nullable, "it is null, but the field is not nullable");
    return {};
  }
  if (!blob.error.empty()) throw InvalidInputError(blob.error);
  const auto bytes = std::make_shared<std::string>(encode());
  constexpr size_t kLargestBlob = size_t{1} << 30;
  if (bytes->size() > kLargestBlob) {
    fail<LimitError>("it takes {} bytes, but a cell holds up to {}", bytes->size(), kLargestBlob);
  }
  return {DType::kUint8, {std::ssize(*bytes)}, bytes->data(), bytes};
}

std::string encode_array(const Field& field, const Blob& blob) {
  std::string npy = blob.array            ? to_npy(decode_blob(field, blob))
                    : is_npz(blob.text()) ? from_npz(blob.text())
                                          : std::string(blob.text());
  const NpyArray array(npy);
  field.check_value(array.dtype, array.shape);
  return field.kind() == Kind::kNpz ? to_npz(npy) : npy;
}

}  // namespace

void check_writable(const Field& field) {
  require(!field.is_list_of_images(), R"(the codec "images" is for reading)");
  require(field.kind() != Kind::kList,
          R"(the codec "list" is for reading; arrays are written with "ndarray")");
  if (field.kind() != Kind::kImage || encoding_for(field) == Encoding::kPng) return;
  const Shape shape = field.shape.value_or(Shape{});
  const bool is_grey = shape.size() == 2 && field.codec == "jpeg";
  require(field.dtype == "uint8" && (is_grey || (shape.size() == 3 && shape.back() == 3)),
          "{} cannot hold {}, but png can", field.codec, describe(field));
}

bool has_format(const Field& field, std::string_view file) {
  const std::string_view format = file.starts_with("\x89PNG")    ? "png"
                                  : file.starts_with("\xFF\xD8") ? "jpeg"
                                  : file.starts_with("RIFF")     ? "webp"
                                                                 : "";
  return field.codec == "image" ? image::is_image(std::as_bytes(std::span(file)))
                                : field.codec == format;
}

Tensor encode_blob(const Field& field, const Blob& blob) {
  return stored_form(field, blob, [&] {
    return field.kind() == Kind::kImage   ? encode_image(field, blob)
           : field.kind() == Kind::kBytes ? std::string(blob.text())
                                          : encode_array(field, blob);
  });
}

Tensor copy_image(const Field& field, const Blob& blob, bool converts) {
  return stored_form(field, blob, [&] { return copied_image(field, blob, converts); });
}

}  // namespace smalti::dataset
