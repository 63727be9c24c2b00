// Hive's partitions: folders named column=value, which stand for a column that the files lack.
#pragma once

#include <arrow/type_fwd.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dataset/storage/storage.h"

namespace smalti::dataset {

struct Partition {
  std::shared_ptr<arrow::Field> field;
  /// One value for each file, as text.
  std::shared_ptr<arrow::Array> values;
};

/// A column is int64 if every value is written as a plain integer, and else text: "007" stays.
std::vector<Partition> partitions_of(const std::vector<DataFile>& files);

/// The folder that holds the file's partitions, or else the file itself.
std::filesystem::path folder_above_partitions(const DataFile& file);

}  // namespace smalti::dataset
