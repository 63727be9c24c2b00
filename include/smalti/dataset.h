// A table of rows with images: Parquet files, or a folder of image files.
//
//   const auto dataset = smalti::Dataset::open("photos/", {.split = "test"});
//
// Opening lists the files and reads their footers. A dataset is immutable, cheap to copy, and may
// be used from many threads at once.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

namespace smalti {

namespace dataset {
class Source;
}

struct DatasetOptions {
  /// Takes only the files of this split, such as "train". A folder of several needs one chosen.
  std::string split;
};

struct ColumnInfo {
  std::string name;
  /// As Arrow writes it, such as "int64" or "struct<bytes: binary, path: string>".
  std::string type;
};

class Dataset {
 public:
  /// Takes a file, a folder, or a pattern with *, ?, [...] or **. Files are read in name order.
  static Dataset open(const std::filesystem::path& location, const DatasetOptions& options = {});
  /// Joins several locations, in the order given.
  static Dataset open_all(const std::vector<std::filesystem::path>& locations,
                          const DatasetOptions& options = {});

  /// The number of rows.
  int64_t size() const;
  std::vector<ColumnInfo> columns() const;

  /// For Smalti's own use.
  const dataset::Source& source() const { return *source_; }

 private:
  explicit Dataset(std::shared_ptr<const dataset::Source> source) : source_(std::move(source)) {}

  std::shared_ptr<const dataset::Source> source_;
};

}  // namespace smalti
