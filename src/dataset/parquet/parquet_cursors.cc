#include "dataset/parquet/parquet_cursors.h"

#include <arrow/array/util.h>
#include <arrow/compute/cast.h>
#include <arrow/record_batch.h>

#include <algorithm>
#include <optional>
#include <set>

#include "base/fail.h"
#include "dataset/parquet/blob_reader.h"
#include "dataset/schema/columns.h"
#include "dataset/storage/arrow_errors.h"

namespace smalti::dataset {
namespace {

/// A place in one row group, which keeps that group's file open.
class Position {
 public:
  explicit Position(const ParquetLayout& layout) : layout_(layout) {}

  bool has(int64_t row) const { return row >= rows_.begin && row < rows_.end; }
  Range rows() const { return rows_; }
  const ParquetLayout::RowGroup& group() const { return *group_; }
  const DataFile& listed() const { return layout_.contents->files[group_->file]; }

  /// Whatever reads the old group must be gone.
  void move_to(int64_t row) {
    const int64_t block = layout_.contents->block_of(row);
    if (group_ != nullptr && group_->file != layout_.groups[block].file) file_.reset();
    group_ = &layout_.groups[block];
    rows_ = layout_.contents->blocks[block];
  }

  ParquetFile& file() {
    if (!file_) file_.emplace(listed());
    return *file_;
  }

 private:
  const ParquetLayout& layout_;
  const ParquetLayout::RowGroup* group_ = nullptr;
  Range rows_;
  std::optional<ParquetFile> file_;
};

ColumnPath below(ColumnPath path, const char* child) {
  path.emplace_back(child);
  return path;
}

class ParquetBlobs final : public BlobCursor {
 public:
  ParquetBlobs(const ParquetLayout& layout, const ColumnPath& column, arrow::MemoryPool* pool)
      : layout_(layout), column_(column), pool_(pool), position_(layout) {
    const auto type = field_at(*layout.contents->schema, column)->type();
    if (type->id() == arrow::Type::STRUCT) {
      bytes_.path = below(column, "bytes");
      paths_.path = below(column, "path");
    } else {
      (is_blob(*type) ? bytes_ : paths_).path = column;
    }
  }

  Blob locate(int64_t row) override {
    try {
      if (!position_.has(row)) {
        bytes_.close();
        paths_.close();
        position_.move_to(row);
      }
      if (Blob blob = read(bytes_, row); !blob.is_null) return blob;
      const Blob path = loaded(read(paths_, row));
      if (path.bytes.empty()) return Blob::null();
      return layout_.contents->named_files->blob(position_.listed(), std::string(path.text()),
                                                 pool_);
    } catch (...) {
      rethrow_as_error(fmt::format("{}, column \"{}\"", layout_.place_of(row), dotted(column_)));
    }
  }

 private:
  /// One of the row group's Parquet columns, which is all nulls if the file has no strings there.
  struct Leaf {
    ColumnPath path;
    std::optional<BlobReader> reader;
    bool is_open = false;
    /// For each file that has been read out of order.
    std::map<size_t, ValueStarts> starts;

    void close() {
      reader.reset();
      is_open = false;
    }
  };

  Blob read(Leaf& leaf, int64_t row) {
    row -= position_.rows().begin;
    if (leaf.reader && row < leaf.reader->row()) leaf.close();
    if (!leaf.path.empty() && !std::exchange(leaf.is_open, true)) {
      ParquetFile& file = position_.file();
      const auto field = field_at(*file.schema(), leaf.path);
      if (field && field->type()->id() != arrow::Type::NA) {
        leaf.reader.emplace(file, position_.group().index, file.leaves_of(leaf.path).at(0),
                            leaf.starts[position_.group().file], pool_);
      }
    }
    return leaf.reader ? leaf.reader->at(row) : Blob::null();
  }

  const ParquetLayout& layout_;
  ColumnPath column_;
  arrow::MemoryPool* pool_;
  Position position_;
  Leaf bytes_;
  Leaf paths_;
};

bool has_dictionary(const arrow::ArrayData& array) {
  return array.dictionary || std::any_of(array.child_data.begin(), array.child_data.end(),
                                         [](const auto& child) { return has_dictionary(*child); });
}

class ParquetColumns final : public ColumnCursor {
 public:
  ParquetColumns(const ParquetLayout& layout, std::vector<ColumnPath> paths)
      : layout_(layout), paths_(std::move(paths)), position_(layout) {
    for (const ColumnPath& path : paths_) {
      types_.push_back(field_at(*layout.contents->schema, path)->type());
    }
  }

  Columns at(int64_t row, int64_t max_rows) override {
    try {
      if (!position_.has(row) || row < first_) open_group(row);
      while (row >= first_ + batch_.rows) read_batch(row);
    } catch (...) {
      rethrow_as_error(position_.listed().path.native());
    }
    return batch_.slice(row - first_, std::min(max_rows, first_ + batch_.rows - row));
  }

 private:
  void open_group(int64_t row) {
    reader_.reset();
    position_.move_to(row);
    first_ = position_.rows().begin;
    batch_ = {};
    std::set<int> leaves;
    for (const ColumnPath& path : paths_) {
      if (layout_.partitions.contains(path)) continue;
      for (const int leaf : position_.file().leaves_of(path)) leaves.insert(leaf);
    }
    if (leaves.empty()) return;
    reader_ = position_.file().read(position_.group().index, {leaves.begin(), leaves.end()});
  }

  /// Only counts the rows of a batch that ends before `wanted`.
  void read_batch(int64_t wanted) {
    constexpr int64_t kMadeUpRows = 4096;
    first_ = reader_ ? first_ + batch_.rows : wanted;
    std::shared_ptr<arrow::RecordBatch> read;
    if (reader_) {
      read = value_of(reader_->Next());
      require(read && read->num_rows() > 0, "a column has fewer values than there are rows");
    }
    batch_ = {std::min(position_.rows().end - first_, read ? read->num_rows() : kMadeUpRows)};
    if (first_ + batch_.rows <= wanted) return;
    if (read) {
      // Parquet leaves a dictionary's indices unchecked. Full validation would also stop the job
      // for text that is not UTF-8, so other columns are spared it.
      check(read->Validate());
      for (const auto& array : read->columns()) {
        if (has_dictionary(*array->data())) check(array->ValidateFull());
      }
    }
    for (size_t column = 0; column < paths_.size(); ++column) {
      batch_.arrays.push_back(conform(read ? array_at(*read, paths_[column]) : nullptr, column));
    }
  }

  /// Gives one file's values the type that the whole dataset has.
  std::shared_ptr<arrow::Array> conform(const std::shared_ptr<arrow::Array>& array,
                                        size_t column) const {
    const std::shared_ptr<arrow::DataType>& type = types_[column];
    if (const auto found = layout_.partitions.find(paths_[column]);
        found != layout_.partitions.end()) {
      const auto value = found->second->GetScalar(static_cast<int64_t>(position_.group().file));
      return value_of(arrow::MakeArrayFromScalar(*value_of(value), batch_.rows));
    }
    if (!array) return value_of(arrow::MakeArrayOfNull(type, batch_.rows));
    return array->type()->Equals(type) ? array : value_of(arrow::compute::Cast(*array, type));
  }

  const ParquetLayout& layout_;
  std::vector<ColumnPath> paths_;
  arrow::DataTypeVector types_;
  Position position_;
  std::unique_ptr<arrow::RecordBatchReader> reader_;
  /// The number of the batch's first row.
  int64_t first_ = 0;
  Columns batch_;
};

}  // namespace

std::string ParquetLayout::place_of(int64_t row) const {
  const int64_t block = contents->block_of(row);
  return fmt::format("{}, row {}", contents->files[groups[block].file].as_given(),
                     row - contents->blocks[block].begin + groups[block].first_in_file);
}

std::unique_ptr<BlobCursor> parquet_blobs(const ParquetLayout& layout, const ColumnPath& column,
                                          arrow::MemoryPool* pool) {
  return std::make_unique<ParquetBlobs>(layout, column, pool);
}

std::unique_ptr<ColumnCursor> parquet_columns(const ParquetLayout& layout,
                                              std::vector<ColumnPath> columns) {
  return std::make_unique<ParquetColumns>(layout, std::move(columns));
}

}  // namespace smalti::dataset
