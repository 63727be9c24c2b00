// A finished job's output, with all that it records of itself.
#pragma once

#include <arrow/array/array_binary.h>
#include <arrow/array/array_nested.h>

#include <span>

#include "dataset/json.h"
#include "dataset/source.h"
#include "predict/row_keys.h"

namespace smalti::results {

using dataset::Columns;
using dataset::Json;

class Results {
 public:
  /// A Parquet or JSON Lines file, or a folder or pattern of the parts of one job.
  explicit Results(const std::filesystem::path& location);

  const std::string& name() const { return name_; }
  const dataset::Source& source() const { return *source_; }
  int64_t rows() const { return source_->rows(); }
  bool has(const std::string& column) const;
  /// Throws unless it has the column.
  const arrow::DataType& type_of(const std::string& column) const;

  /// Empty if it has no such key.
  std::string metadata(const std::string& key) const;
  /// The same for a key that holds JSON. It is null if that is absent or damaged.
  Json record(const std::string& key) const;
  /// What each part's job reported, summed. It is null if a part has none.
  Json summary() const;
  /// For each row. There are none if a part lacks them.
  std::vector<job::RowKey> keys() const;

  /// The column that names each row's image, or empty.
  std::string name_column() const;

  /// All rows in order, some at a time.
  void scan(const std::vector<std::string>& columns,
            FunctionRef<void(int64_t first, const Columns&)> visit) const;
  /// These rows, which ascend. `first` counts among them.
  void pick(const std::vector<int64_t>& rows, const std::vector<std::string>& columns,
            FunctionRef<void(int64_t first, const Columns&)> visit) const;

  /// Each object in `figures` that has a "row" gets that row's "path".
  void add_paths(Json& figures) const;

 private:
  std::string name_;
  std::shared_ptr<const dataset::Source> source_;
};

/// As Results::scan, for any dataset.
void scan(const dataset::Source& source, std::vector<dataset::ColumnPath> columns,
          FunctionRef<void(int64_t first, const Columns&)> visit);

/// Visits each object in `figures` that has a "row".
void for_each_mention(Json& figures, FunctionRef<void(Json& mention)> visit);
/// In order, and each once.
std::vector<int64_t> rows_in(Json& figures);

std::shared_ptr<arrow::StringArray> as_texts(const arrow::Array& column);

/// A column of lists of numbers, as T. A null is an empty list.
template <class T>
class Lists {
 public:
  /// With `depth` 2, it takes lists of lists, and gives each row's numbers together.
  explicit Lists(const arrow::Array& column, int depth = 1);
  std::span<const T> operator[](int64_t row) const;

 private:
  std::vector<std::shared_ptr<arrow::LargeListArray>> levels_;
};

}  // namespace smalti::results
