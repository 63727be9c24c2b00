// Tables as text: CSV with any separator, JSON Lines, and plain lists of paths.
#pragma once

#include <arrow/type_fwd.h>

#include "dataset/storage/storage.h"

namespace smalti::dataset {

/// By the file's ending. Empty rows are dropped. Only JSON gives its columns types: the others'
/// are text, as their types depend on all of the files.
std::shared_ptr<arrow::Table> read_text_table(const DataFile& file);

/// One after the other, with all of their columns.
std::shared_ptr<arrow::Table> join_tables(const std::vector<std::shared_ptr<arrow::Table>>& parts);

/// With numbers or booleans in each column where all values are such and none would change: "007"
/// and a long id stay text.
std::shared_ptr<arrow::Table> with_types(std::shared_ptr<arrow::Table> texts);

bool is_json_lines(const DataFile& file);

/// A null is empty.
std::vector<std::string_view> texts_in(const arrow::ChunkedArray& column);

}  // namespace smalti::dataset
