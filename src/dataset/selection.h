// Datasets that have only some of another's rows, in the same order.
#pragma once

#include <utility>

#include "dataset/source.h"

namespace smalti::dataset {

/// Adds a row after all of those that the list has.
inline void append_row(std::vector<Range>& rows, int64_t row) {
  if (rows.empty() || rows.back().end != row) rows.push_back({row, row});
  ++rows.back().end;
}

/// `rows` are numbered as in the whole, ascend and do not overlap.
std::shared_ptr<const Source> select_rows(std::shared_ptr<const Source> source,
                                          std::vector<Range> rows);

/// Those of `wanted` that the source has, as it numbers them.
std::shared_ptr<const Source> slice_rows(const std::shared_ptr<const Source>& source, Range wanted);

/// As Dataset::shard.
std::shared_ptr<const Source> shard_rows(const std::shared_ptr<const Source>& source, int64_t index,
                                         int64_t count);

/// The rest, and a random `fraction` of the rows, rounded to the nearest count.
std::pair<std::shared_ptr<const Source>, std::shared_ptr<const Source>> split_rows(
    const std::shared_ptr<const Source>& source, double fraction, uint64_t seed);

}  // namespace smalti::dataset
