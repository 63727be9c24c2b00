// Each row's key goes along with its results, so that an update can tell which still hold.
//
// In a Parquet file the keys are no column. They lie in pieces between the row groups, which
// readers pass over, and the footer says where. A program that rewrites the file drops them.
#pragma once

#include <arrow/type_fwd.h>

#include <optional>
#include <span>
#include <vector>

#include "dataset/json.h"
#include "dataset/read/pipeline.h"
#include "dataset/write/table_writer.h"

namespace smalti::job {

using dataset::RowKey;

// Within a job and its journal, they are the first column of the results.
std::shared_ptr<arrow::Schema> with_keys(const arrow::Schema& results);
std::shared_ptr<arrow::Array> column_of(std::span<const RowKey> keys);
std::span<const RowKey> keys_in(const arrow::RecordBatch& results);

class KeyWriter {
 public:
  explicit KeyWriter(dataset::TableWriter& table) : table_(table) {}
  void write(std::span<const RowKey> keys);
  /// Before the table is finished.
  void finish();

 private:
  void flush();

  dataset::TableWriter& table_;
  std::vector<RowKey> unwritten_;
  dataset::Json pieces_ = dataset::Json::array();
};

/// Empty if the Parquet file has none. Throws if they are damaged.
std::optional<std::vector<RowKey>> read_keys(const dataset::DataFile& file);

}  // namespace smalti::job
