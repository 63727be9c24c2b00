// Files that are each one value of a row, as in a tar archive or beside an image. The ending of the
// name says what the value is.
#pragma once

#include "dataset/source.h"

namespace smalti::dataset {

/// int64, text or bytes.
std::shared_ptr<arrow::DataType> type_of_member(const std::string& column);

/// Reads such files through `blobs` as the values of a column of `source`.
std::shared_ptr<arrow::Array> member_values(const Source& source, const std::string& column,
                                            BlobCursor& blobs, Range rows);

}  // namespace smalti::dataset
