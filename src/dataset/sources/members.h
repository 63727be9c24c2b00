// Files that are each one value of a row, as in a tar archive or beside an image. The ending of the
// name says what the value is.
#pragma once

#include <algorithm>

#include "dataset/source.h"

namespace smalti::dataset {

/// How many rows a cursor reads at once. Each costs a read, and a shuffled reader picks only some
/// of those that it is given, so the runs grow only while they follow one another.
class GrowingRuns {
 public:
  int64_t take(int64_t row, int64_t max_rows) {
    constexpr int64_t kLongest = 256;
    length_ = row == next_ ? std::min(2 * length_, kLongest) : 1;
    next_ = row + std::min(length_, max_rows);
    return next_ - row;
  }

 private:
  int64_t next_ = 0;
  int64_t length_ = 1;
};

/// int64, text or bytes.
std::shared_ptr<arrow::DataType> type_of_member(const std::string& column);

/// Reads such files through `blobs` as the values of a column of `source`.
std::shared_ptr<arrow::Array> member_values(const Source& source, const std::string& column,
                                            BlobCursor& blobs, Range rows);

}  // namespace smalti::dataset
