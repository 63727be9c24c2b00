// A dataset of Parquet files, whose schemas may differ as far as Arrow can unify them.
#include <arrow/array/array_nested.h>
#include <arrow/array/util.h>
#include <arrow/compute/cast.h>
#include <arrow/record_batch.h>

#include <algorithm>
#include <optional>
#include <set>

#include "base/fail.h"
#include "dataset/arrow_errors.h"
#include "dataset/blob_reader.h"
#include "dataset/columns.h"
#include "dataset/parquet_file.h"
#include "dataset/source.h"

namespace smalti::dataset {
namespace {

namespace fs = std::filesystem;

struct RowGroup {
  const DataFile* file;
  int index;
  int64_t rows;
  /// The number of its first row in the dataset, and in its file.
  int64_t first_row;
  int64_t first_in_file;
};

const RowGroup* group_of(const std::vector<RowGroup>& groups, int64_t row) {
  const auto ends_before = [&](const RowGroup& one) { return one.first_row + one.rows <= row; };
  return std::to_address(std::partition_point(groups.begin(), groups.end(), ends_before));
}

/// Keeps the file of the current row group open.
class OpenFile {
 public:
  ParquetFile& of(const RowGroup& group) {
    if (group.file != listed_) {
      listed_ = nullptr;
      open_.emplace(*group.file);
      listed_ = group.file;
    }
    return *open_;
  }

 private:
  const DataFile* listed_ = nullptr;
  std::optional<ParquetFile> open_;
};

ColumnPath below(ColumnPath path, const char* child) {
  path.emplace_back(child);
  return path;
}

/// Reads the file that a row names, relative to the Parquet file or else to the dataset's folder.
Cell read_named_file(const DataFile& table, const std::string& name, arrow::MemoryPool* pool) {
  if (name.find("://") != std::string::npos || name.find('\0') != std::string::npos) {
    return {.error = fmt::format("the image has no bytes, and \"{}\" is no local path", name)};
  }
  std::error_code error;
  const fs::path root = fs::canonical(table.root(), error) / "";
  fs::path path = table.path.parent_path() / name;
  if (!fs::exists(path, error)) path = root / name;
  path = fs::weakly_canonical(path, error);
  if (error || !root.is_absolute() || !path.native().starts_with(root.native())) {
    return {.error = fmt::format(
                "the image has no bytes, and \"{}\" is not inside the dataset's folder", name)};
  }
  return read_image_file(path, pool);
}

class ParquetImages final : public ImageCursor {
 public:
  ParquetImages(const RowGroup* group, int64_t skip, ColumnPath column, arrow::MemoryPool* pool)
      : group_(group), column_(std::move(column)), pool_(pool), row_(skip) {}

  Cell next() override {
    if (row_ == group_->rows) {
      ++group_;
      row_ = 0;
      bytes_.reset();
      paths_.reset();
    }
    try {
      Cell cell = read_cell();
      ++row_;
      return cell;
    } catch (...) {
      rethrow_as_error(fmt::format("{}, row {}, column \"{}\"", group_->file->path.native(),
                                   group_->first_in_file + row_, dotted(column_)));
    }
  }

  bool buffered() const override {
    // Once a row has named a file, the next may too.
    return bytes_ && !paths_ && bytes_->reader && bytes_->reader->buffered();
  }

 private:
  /// One of the row group's Parquet columns, which is all nulls if the file has no strings there.
  struct Leaf {
    std::optional<BlobReader> reader;
    int64_t row = 0;

    Cell at(int64_t wanted) {
      Cell cell;
      for (; reader && row <= wanted; ++row) {
        cell = {};  // first, so that a page is freed before the next is read
        cell = reader->next();
      }
      return cell;
    }
  };

  std::unique_ptr<Leaf> open_leaf(const ColumnPath& path) {
    ParquetFile& file = file_.of(*group_);
    auto leaf = std::make_unique<Leaf>();
    const auto field = field_at(*file.schema(), path);
    if (field && field->type()->id() != arrow::Type::NA) {
      leaf->reader.emplace(file, group_->index, file.leaves_of(path).at(0), pool_);
    }
    return leaf;
  }

  Cell read_cell() {
    if (!bytes_) {
      const ColumnPath nested = below(column_, "bytes");
      bytes_ = open_leaf(file_.of(*group_).leaves_of(nested).empty() ? column_ : nested);
    }
    if (Cell cell = bytes_->at(row_); cell.owner) return cell;
    if (!paths_) paths_ = open_leaf(below(column_, "path"));
    const Cell path = paths_->at(row_);
    if (path.bytes.empty()) return {.error = "the image is null"};
    return read_named_file(*group_->file,
                           {reinterpret_cast<const char*>(path.bytes.data()), path.bytes.size()},
                           pool_);
  }

  const RowGroup* group_;
  ColumnPath column_;
  arrow::MemoryPool* pool_;
  int64_t row_;
  OpenFile file_;
  std::unique_ptr<Leaf> bytes_;
  std::unique_ptr<Leaf> paths_;
};

bool has_dictionary(const arrow::ArrayData& array) {
  return array.dictionary || std::any_of(array.child_data.begin(), array.child_data.end(),
                                         [](const auto& child) { return has_dictionary(*child); });
}

class ParquetColumns final : public ColumnCursor {
 public:
  ParquetColumns(const RowGroup* first, const arrow::Schema& schema, std::vector<ColumnPath> paths)
      : next_group_(first), paths_(std::move(paths)) {
    for (const ColumnPath& path : paths_) types_.push_back(field_at(schema, path)->type());
  }

  Columns next(int64_t max_rows) override {
    if (taken_ == batch_.rows) {
      try {
        read_batch();
      } catch (...) {
        rethrow_as_error(next_group_[-1].file->path.native());
      }
    }
    const int64_t count = std::min(max_rows, batch_.rows - taken_);
    taken_ += count;
    return batch_.slice(taken_ - count, count);
  }

 private:
  void open_group(const RowGroup& group) {
    reader_.reset();
    rows_left_ = group.rows;
    if (paths_.empty()) return;
    ParquetFile& file = file_.of(group);
    std::set<int> leaves;
    for (const ColumnPath& path : paths_) {
      for (const int leaf : file.leaves_of(path)) leaves.insert(leaf);
    }
    if (!leaves.empty()) reader_ = file.read(group.index, {leaves.begin(), leaves.end()});
  }

  void read_batch() {
    if (rows_left_ == 0) open_group(*next_group_++);
    std::shared_ptr<arrow::RecordBatch> read;
    if (reader_) {
      read = value_of(reader_->Next());
      require(read && read->num_rows() > 0, "a column has fewer values than there are rows");
      // Parquet leaves a dictionary's indices unchecked. Full validation would also stop the job
      // for text that is not UTF-8, so other columns are spared it.
      check(read->Validate());
      for (const auto& array : read->columns()) {
        if (has_dictionary(*array->data())) check(array->ValidateFull());
      }
    }
    constexpr int64_t kNullRows = 4096;
    batch_ = {std::min(rows_left_, read ? read->num_rows() : kNullRows)};
    rows_left_ -= batch_.rows;
    taken_ = 0;
    for (size_t column = 0; column < paths_.size(); ++column) {
      batch_.arrays.push_back(conform(read ? find(*read, paths_[column]) : nullptr, column));
    }
  }

  static std::shared_ptr<arrow::Array> find(const arrow::RecordBatch& batch,
                                            const ColumnPath& path) {
    std::shared_ptr<arrow::Array> array = batch.GetColumnByName(path.front());
    for (size_t depth = 1; array && depth < path.size(); ++depth) {
      if (array->type_id() != arrow::Type::STRUCT) return nullptr;
      const auto& parent = static_cast<const arrow::StructArray&>(*array);
      const int child = parent.struct_type()->GetFieldIndex(path[depth]);
      array = child < 0 ? nullptr : value_of(parent.GetFlattenedField(child));
    }
    return array;
  }

  /// Gives one file's values the type that the whole dataset has.
  std::shared_ptr<arrow::Array> conform(const std::shared_ptr<arrow::Array>& array,
                                        size_t column) const {
    const std::shared_ptr<arrow::DataType>& type = types_[column];
    if (!array) return value_of(arrow::MakeArrayOfNull(type, batch_.rows));
    return array->type()->Equals(type) ? array : value_of(arrow::compute::Cast(*array, type));
  }

  const RowGroup* next_group_;
  std::vector<ColumnPath> paths_;
  arrow::DataTypeVector types_;
  OpenFile file_;
  std::unique_ptr<arrow::RecordBatchReader> reader_;
  int64_t rows_left_ = 0;
  Columns batch_;
  int64_t taken_ = 0;
};

class ParquetSource final : public Source {
 public:
  explicit ParquetSource(std::vector<DataFile> files) : Source(std::move(files)) {
    for (const DataFile& file : files_) {
      try {
        add(file);
      } catch (...) {
        rethrow_as_error(file.path.native());
      }
    }
  }

  std::string_view format() const override { return "parquet"; }
  int64_t rows() const override { return rows_; }

  std::string place_of(int64_t row) const override {
    const RowGroup& group = *group_of(groups_, row);
    return fmt::format("{}, row {}", group.file->path.native(),
                       row - group.first_row + group.first_in_file);
  }

  const DataFile* file_without(const ColumnPath& column) const override {
    for (const auto& [file, schema] : schemas_) {
      if (!field_at(*schema, column)) return file;
    }
    return nullptr;
  }

  std::unique_ptr<ImageCursor> read_images(const ColumnPath& column, int64_t first_row,
                                           arrow::MemoryPool* pool) const override {
    const RowGroup* group = group_of(groups_, first_row);
    const int64_t skip = first_row < rows_ ? first_row - group->first_row : 0;
    return std::make_unique<ParquetImages>(group, skip, column, pool);
  }

  std::unique_ptr<ColumnCursor> read_columns(std::vector<ColumnPath> columns) const override {
    return std::make_unique<ParquetColumns>(groups_.data(), *schema_, std::move(columns));
  }

 private:
  void add(const DataFile& listed) {
    const ParquetFile file(listed);
    const std::shared_ptr<arrow::Schema> schema = file.schema();
    if (!schema_ || !schema_->Equals(*schema)) {
      // Unifying a schema with itself refuses repeated names.
      schema_ = value_of(arrow::UnifySchemas({schema_ ? schema_ : schema, schema},
                                             arrow::Field::MergeOptions::Permissive()));
    }
    const int64_t first_row = rows_;
    for (int index = 0; index < file.row_groups(); ++index) {
      const int64_t rows = file.rows_in(index);
      if (rows > 0) groups_.push_back({&listed, index, rows, rows_, rows_ - first_row});
      require(!__builtin_add_overflow(rows_, rows, &rows_), "it claims too many rows");
    }
    if (rows_ > first_row && (schemas_.empty() || !schemas_.back().second->Equals(*schema))) {
      schemas_.emplace_back(&listed, schema);
    }
  }

  std::vector<RowGroup> groups_;
  /// The files whose own schema differs from that of the one before.
  std::vector<std::pair<const DataFile*, std::shared_ptr<arrow::Schema>>> schemas_;
  int64_t rows_ = 0;
};

}  // namespace

std::shared_ptr<Source> open_parquet(std::vector<DataFile> files) {
  return std::make_shared<ParquetSource>(std::move(files));
}

}  // namespace smalti::dataset
