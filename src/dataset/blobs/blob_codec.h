// From blobs to tensors. Each call works on its own thread alone, and throws for a bad blob.
#pragma once

#include "base/function_ref.h"
#include "dataset/blobs/blob.h"
#include "dataset/schema/field.h"
#include "image/device.h"
#include "smalti/preprocess.h"

namespace smalti::dataset {

/// Gives the room for a value, which has been checked against its field.
using Allocate = FunctionRef<Tensor(DType dtype, const Shape& shape)>;

/// An image is turned upright. It is converted to RGB if its field is uint8 with three channels,
/// and otherwise has the samples of its file. A plain field's number is a tensor with no axes.
/// A list of images is a sequence. What is not numbers comes as uint8: bytes as they are, and
/// arrays of text as an .npy file.
Tensor decode_blob(const Field& field, const Blob& blob, Allocate allocate);
Tensor decode_blob(const Field& field, const Blob& blob);

/// As RGB.
Tensor decode_image(const Blob& blob);

/// About how much memory decode_blob needs, its result included. Nothing is thrown.
int64_t decoding_bytes(const Field& field, const Blob& blob);

/// Takes an image file, or an array of pixels in any form. If the field has one channel, a palette
/// gives its indices.
Geometry preprocess_blob(const Preprocess& recipe, const Field& field, const Blob& blob,
                         const image::Destination& out, PreprocessTimes* times = nullptr,
                         const Draw& draw = {});

}  // namespace smalti::dataset
