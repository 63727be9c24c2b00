// A table of rows with images: image files, Parquet, tar, zip or Arrow files, or a table of paths.
//
//   const auto dataset = smalti::Dataset::open("photos/", {.split = "train"});
//   smalti::Reader reader(dataset, {.preprocess = {{"image", recipe}}, .batch_size = 32});
//   while (const auto batch = reader.next()) train(*batch->decoded[0].stacked);
//
// Opening lists the files and reads their footers, and refuses what is ambiguous. A dataset is
// those very files: reading one that has since changed throws. It is cheap to copy, and may be used
// from many threads at once.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "smalti/preprocess.h"
#include "smalti/tensor.h"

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
  /// "parquet", "webdataset" (or "tar"), "images", "zip", "arrow" or "csv". A folder with several
  /// kinds needs one chosen.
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
  /// Files are read in name order. Braces, as in "part-{00..15}.tar", stand for several.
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

 private:
  friend struct DatasetInternals;
  explicit Dataset(std::shared_ptr<const dataset::Source> source) : source_(std::move(source)) {}
  std::shared_ptr<const dataset::Source> source_;
};

/// What becomes of rows that cannot be shared out equally among shards.
enum class Remainder { kKeep, kDrop, kRepeat };

struct ReadOptions {
  /// Dotted names reach into structs. By default, all.
  std::vector<std::string> columns;
  /// Recipes for columns of images.
  std::map<std::string, Preprocess> preprocess;
  /// With 0, rows come as they are ready, several at a time, and are not stacked.
  int64_t batch_size = 0;
  bool drop_last = false;

  bool shuffle = false;
  /// The rows that are mixed at a time. By default, as many as make 96 MiB.
  std::optional<int64_t> shuffle_window;
  /// For the shuffle, and for a recipe's random crops and flips.
  uint64_t seed = 0;
  /// The first epoch's number, and how many there are. If that is absent, there is no end.
  uint64_t epoch = 0;
  std::optional<uint64_t> epochs = 1;

  /// Shards are disjoint, and differ in size by one row at most.
  int64_t shard = 0;
  int64_t shards = 1;
  Remainder remainder = Remainder::kKeep;
  /// Processes that share a shard take its batches in turn, and so together keep its order.
  int64_t worker = 0;
  int64_t workers = 1;

  /// Leaves out and counts the rows that have a damaged value, which otherwise throw.
  bool skip_bad_rows = false;
  /// What Reader::state gave, to go on from there with the same options.
  std::string state;
  /// The most threads that decode; 0 means all.
  int threads = 0;
  /// By default 128 MiB for each thread and 512 MiB at least, up to half of the machine's memory.
  std::optional<int64_t> memory_budget;
  /// Called now and then during a wait. It may throw to end the wait.
  std::function<void()> on_wait;
};

/// What a column of images, arrays or bytes has become.
struct DecodedColumn {
  std::string name;
  /// Whether the values are bytes as they are stored.
  bool is_raw = false;
  /// All rows in one tensor, with zeros for nulls, if they have one shape and there is a batch
  /// size.
  std::optional<Tensor> stacked;
  /// Each row's by itself. That of a null has no data.
  std::vector<Tensor> rows;
};

struct Batch {
  int64_t rows = 0;
  std::vector<DecodedColumn> decoded;
  /// The other columns, if there are any.
  std::optional<ArrowBatch> plain;
};

/// Reads and decodes ahead of its caller, from the start. It is for one thread at a time, and
/// cannot be carried across fork. No batch spans two epochs.
class Reader {
 public:
  Reader(const Dataset& dataset, ReadOptions options);
  Reader(Reader&&) noexcept;
  Reader& operator=(Reader&&) noexcept;
  ~Reader();

  /// How many batches, or else rows, it would give in all, if no row is skipped. It is absent if
  /// there is no end. This checks the options, and reads nothing.
  static std::optional<uint64_t> count(const Dataset& dataset, ReadOptions options);

  /// Absent at the end. A bad row throws once the rows before its batch have been given.
  std::optional<Batch> next();
  /// Stops the work, and ends the batches.
  void close();

  /// Where it stands, as a JSON object, if the latest batch's last `unused` rows are still to come.
  std::string state(int64_t unused = 0) const;
  /// The rows that have been left out up to there.
  int64_t skipped(int64_t unused = 0) const;
  /// The file, row, column and cause for the first hundred that this reader met.
  const std::vector<std::string>& errors() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace smalti
