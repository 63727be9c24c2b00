// From arrays and files to the bytes that a written dataset holds.
#pragma once

#include "dataset/blobs/blob.h"
#include "dataset/schema/field.h"

namespace smalti::dataset {

/// Throws unless the field's codec can hold its type and shape.
void check_writable(const Field& field);

/// Throws unless the blob is a value of the field. A sound file in the field's format stays as it
/// is. Returns uint8, or an empty handle for a null.
Tensor encode_blob(const Field& field, const Blob& blob);

/// The same for an image from another dataset, which loses no depth, indices or transparency. A
/// file stays as it is, unless `converts` is set and the field's codec can hold all of those.
Tensor copy_image(const Field& field, const Blob& blob, bool converts);

/// Whether an image file has the format of the field's codec.
bool has_format(const Field& field, std::string_view file);

}  // namespace smalti::dataset
