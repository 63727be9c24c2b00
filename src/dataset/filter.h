// Choosing rows by their values, as pyarrow's `filters` do.
#pragma once

#include "dataset/source.h"

namespace smalti::dataset {

struct Condition {
  std::string column;
  /// One of = == != < <= > >= in, and "not in".
  std::string comparison;
  /// One, unless the comparison takes a list.
  std::shared_ptr<arrow::Array> values;
};

/// The rows that meet all the conditions of any of the lists. Only the columns that they name are
/// read, and none of the row groups that partitions or statistics rule out.
std::shared_ptr<const Source> filter_rows(const std::shared_ptr<const Source>& source,
                                          const std::vector<std::vector<Condition>>& any_of);

}  // namespace smalti::dataset
