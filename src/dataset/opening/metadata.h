// Tables that name image files and describe them, as metadata.csv does in Hugging Face's
// imagefolder.
#pragma once

#include <arrow/type_fwd.h>

#include <unordered_map>

#include "dataset/storage/storage.h"

namespace smalti::dataset {

/// The place of each image in its list, by its path in normal form.
using ImageIndex = std::unordered_map<std::string, size_t>;

struct Metadata {
  /// The rows of all the tables.
  std::shared_ptr<arrow::Table> columns;
  /// For each row, the normal path of the image that it names, which need not exist. It is empty
  /// for an empty row.
  std::vector<std::string> paths;
};

/// The same for local paths and URIs.
std::string normal_path(const std::string& path);

/// Takes CSV, JSON Lines and Parquet. The images' names are in the column "file_name", or else in
/// the only one that has some. They are relative to their table.
Metadata read_metadata(const std::vector<DataFile>& tables, const ImageIndex& images);

}  // namespace smalti::dataset
