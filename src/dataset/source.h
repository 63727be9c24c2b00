// What every layout of dataset offers. Blobs and plain columns are read apart, by cursors of their
// own, so that an image's bytes can be dropped as soon as it is decoded.
#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/arithmetic.h"
#include "dataset/blobs/blob.h"
#include "dataset/blobs/file_blobs.h"
#include "dataset/opening/description.h"
#include "dataset/schema/field.h"
#include "dataset/storage/storage.h"

namespace smalti::dataset {

/// A cursor takes rows in any order, but is quickest going forward. It may not be asked for rows
/// past the end, nor outlive its source.
class BlobCursor {
 public:
  virtual ~BlobCursor() = default;
  /// The blob may be deferred. Throws if the damage is to more than this row.
  virtual Blob locate(int64_t row) = 0;
  Blob at(int64_t row) { return loaded(locate(row)); }
};

/// The same rows of several columns.
struct Columns {
  int64_t rows = 0;
  arrow::ArrayVector arrays;

  Columns slice(int64_t first, int64_t count) const;
  Columns take(const std::vector<int64_t>& indices) const;
  /// There must be at least one part.
  static Columns join(std::span<const Columns> parts);
};

class ColumnCursor {
 public:
  virtual ~ColumnCursor() = default;
  /// 1 to `max_rows` rows, from `row` on.
  virtual Columns at(int64_t row, int64_t max_rows) = 0;

  /// From the first row that no call of this has given yet.
  Columns next(int64_t max_rows) {
    Columns rows = at(given_, max_rows);
    given_ += rows.rows;
    return rows;
  }

 private:
  int64_t given_ = 0;
};

/// What opening a dataset finds out. Selections of its rows share it.
struct Contents {
  /// Such as "parquet".
  std::string_view format;
  std::vector<DataFile> files;
  /// Files that describe the rows, such as metadata.csv.
  std::vector<DataFile> companions;
  Description description;
  /// As JSON: the locations and options that open it again. Empty for a table in memory.
  std::string origin;
  std::shared_ptr<arrow::Schema> schema;
  int64_t rows = 0;
  /// The rows of each row group or archive, empty ones too. Image files have none.
  std::vector<Range> blocks;
  /// Of all rows, uncompressed but not decoded.
  double bytes = 0;
  /// Those of them that can be read a row at a time, without reading their neighbours.
  double seekable_bytes = 0;
  /// The most that a cursor may have to unpack at once.
  int64_t page_bytes = 0;
  /// Whether most of the bytes are in pages that a cursor must itself unpack, as under Zstandard.
  bool unpacks_pages() const { return 2 * packed_bytes > bytes; }
  double packed_bytes = 0;
  /// What the writer or the user says that columns hold.
  std::vector<Field> declared;
  /// What the user says. The files need not agree on those columns.
  std::vector<Field> stated;
  /// The pickles of a Petastorm dataset.
  std::string unischema;
  std::string row_group_indexes;
  std::shared_ptr<NamedFiles> named_files = std::make_shared<NamedFiles>();

  double row_bytes() const { return bytes / static_cast<double>(std::max<int64_t>(rows, 1)); }
  bool is_remote() const;
  /// The number of the block with this row. Without blocks, each row is its own.
  int64_t block_of(int64_t row) const;
};

/// What is known of a column in a block without reading it.
struct Bounds {
  /// The least and the greatest value. It is null if they are unknown.
  std::shared_ptr<arrow::Array> extremes;
  bool may_have_nulls = true;
};

class Source {
 public:
  virtual ~Source() = default;

  virtual int64_t rows() const { return contents_->rows; }
  /// The file that holds a row, and the row's number there if it has others.
  virtual std::string place_of(int64_t row) const = 0;

  /// The table or archive that holds a block of the whole, if one does.
  virtual const DataFile* file_of_block(int64_t /*block*/) const { return nullptr; }

  /// A file that has rows but not this column of the dataset's, if there is one.
  virtual const DataFile* file_without(const ColumnPath& /*column*/) const { return nullptr; }

  /// `column` leads to bytes, a struct with "bytes", text that names files, Spark's images, or
  /// numbers in any nesting of lists. The blobs' memory comes from `pool`.
  virtual std::unique_ptr<BlobCursor> read_blobs(const ColumnPath& column,
                                                 arrow::MemoryPool* pool) const = 0;
  virtual std::unique_ptr<ColumnCursor> read_columns(std::vector<ColumnPath> columns) const = 0;

  /// For each block.
  virtual std::vector<Bounds> bounds(const ColumnPath& /*column*/) const {
    return std::vector<Bounds>(contents_->blocks.size());
  }

  /// The dataset that this is a selection of, or else itself, and the rows that it has of that.
  virtual const Source& whole() const { return *this; }
  virtual std::vector<Range> selected() const { return {{0, rows()}}; }
  /// A row's number in the whole.
  virtual int64_t origin(int64_t row) const { return row; }

  const Contents& contents() const { return *contents_; }
  const arrow::Schema& schema() const { return *contents_->schema; }
  const std::vector<DataFile>& files() const { return contents_->files; }

 protected:
  explicit Source(std::shared_ptr<const Contents> contents) : contents_(std::move(contents)) {}

  std::shared_ptr<const Contents> contents_;
};

// Each completes contents that have their files.
std::shared_ptr<Source> open_parquet(const std::shared_ptr<Contents>& contents);
std::shared_ptr<Source> open_tars(const std::shared_ptr<Contents>& contents);
std::shared_ptr<Source> open_arrow_files(const std::shared_ptr<Contents>& contents);
std::shared_ptr<Source> open_mil_files(const std::shared_ptr<Contents>& contents);
std::shared_ptr<Source> open_text_tables(const std::shared_ptr<Contents>& contents);
/// A local file's bytes, paged in on use.
std::shared_ptr<arrow::Buffer> mapped_buffer(const std::filesystem::path& path);

/// What is known of each image file.
struct ImageNotes {
  std::shared_ptr<arrow::Table> columns;
  /// By column, each row's place among the companions, or -1.
  std::map<std::string, std::vector<int64_t>> sidecars;
};
/// Has the columns `path` and `image`, and then those of the notes.
std::shared_ptr<Source> open_image_files(const std::shared_ptr<Contents>& contents,
                                         ImageNotes notes);

/// Completes contents that have their schema, which must be the batches'. Nothing is copied. If
/// the batches came from the contents' files, `files` has the number of each one's.
std::shared_ptr<Source> open_batches(const std::shared_ptr<Contents>& contents,
                                     arrow::RecordBatchVector batches,
                                     std::vector<size_t> files = {});

}  // namespace smalti::dataset

namespace smalti {

// Between a source and its public face.
Dataset dataset_of(std::shared_ptr<const dataset::Source> source);
const std::shared_ptr<const dataset::Source>& shared_source_of(const Dataset& dataset);
inline const dataset::Source& source_of(const Dataset& dataset) {
  return *shared_source_of(dataset);
}

}  // namespace smalti
