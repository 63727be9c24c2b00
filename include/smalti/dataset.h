// A table of rows with images: Parquet files, WebDataset's tar files, or image files.
//
//   const auto dataset = smalti::Dataset::open("photos/", {.split = "test"});
//
// Opening lists the files and reads their footers, and refuses what is ambiguous. A dataset is
// those very files: reading one that has since changed throws. It is cheap to copy, and may be used
// from many threads at once.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

// Arrow's C data interface, which is a plain ABI and needs no library.
struct ArrowArray;
struct ArrowSchema;

namespace smalti {

namespace dataset {
class Source;
}

struct DatasetOptions {
  /// Takes only the files of this split, such as "train". A folder of several needs one chosen.
  std::string split;
  /// A column may name image files in the dataset's own folder, and in this one.
  std::filesystem::path image_root;
  /// Says what columns hold, where the files do not: a JSON list such as
  /// [{"name": "mask", "dtype": "uint8", "shape": [null, null], "codec": "png", "nullable": true}].
  std::string schema;
  /// "parquet", "webdataset" (or "tar") or "images". A folder with several kinds needs one chosen.
  std::string format;
};

/// Files that lie among a dataset's own, and are no part of it.
struct LeftOut {
  /// Such as ".txt". It is empty if they have none, and "/" stands for whole folders.
  std::string ending;
  std::string reason;
  int64_t count = 0;
};

struct ColumnInfo {
  std::string name;
  /// As Arrow writes it, such as "int64" or "struct<bytes: binary, path: string>".
  std::string type;
};

/// A record batch in Arrow's C data interface. It is released with the pointers, unless an importer
/// such as arrow::ImportRecordBatch has taken it over.
struct ArrowBatch {
  std::shared_ptr<ArrowSchema> schema;
  std::shared_ptr<ArrowArray> array;
};

class Dataset {
 public:
  /// Takes a file, a folder, or a pattern with *, ?, [...] or **, as a path or as a URI of Arrow's.
  /// Files are read in name order.
  static Dataset open(const std::filesystem::path& location, const DatasetOptions& options = {});
  /// Joins several locations, in the order given.
  static Dataset open_all(const std::vector<std::filesystem::path>& locations,
                          const DatasetOptions& options = {});

  /// The number of rows.
  int64_t size() const;
  std::vector<ColumnInfo> columns() const;
  /// The most numerous come first.
  std::vector<LeftOut> left_out() const;

  /// Run `index`, from 0, of `count` runs of rows whose lengths differ by at most one.
  Dataset shard(int64_t index, int64_t count) const;

  /// For Smalti's own use.
  explicit Dataset(std::shared_ptr<const dataset::Source> source) : source_(std::move(source)) {}
  const dataset::Source& source() const { return *source_; }
  const std::shared_ptr<const dataset::Source>& shared_source() const { return source_; }

 private:
  std::shared_ptr<const dataset::Source> source_;
};

}  // namespace smalti
