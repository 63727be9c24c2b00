// A dataset of record batches that are in memory, or mapped into it.
#include <arrow/array/array_binary.h>
#include <arrow/compute/cast.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>
#include <fmt/core.h>

#include <algorithm>

#include "dataset/blobs/array_blobs.h"
#include "dataset/schema/columns.h"
#include "dataset/storage/arrow_errors.h"

namespace smalti::dataset {
namespace {

class MemorySource final : public Source {
 public:
  MemorySource(const std::shared_ptr<Contents>& contents, arrow::RecordBatchVector batches,
               std::vector<size_t> files)
      : Source(contents), batches_(std::move(batches)), files_(std::move(files)) {
    // A table with no file counts as lying in the folder of its images.
    const std::filesystem::path folder = contents->named_files->image_root() / "";
    in_image_root_ = {folder / "table", folder.native().size()};
    for (const auto& batch : batches_) {
      contents->blocks.push_back({contents->rows, contents->rows + batch->num_rows()});
      contents->rows += batch->num_rows();
      contents->bytes += static_cast<double>(arrow::util::ReferencedBufferSize(*batch).ValueOr(0));
    }
    contents->seekable_bytes = contents->bytes;
  }

  const DataFile* file_of_block(int64_t block) const override {
    return files_.empty() ? nullptr : &files()[files_[block]];
  }

  std::string place_of(int64_t row) const override {
    if (files_.empty()) return fmt::format("row {}", row);
    const int64_t block = contents().block_of(row);
    const int64_t first = std::ranges::lower_bound(files_, files_[block]) - files_.begin();
    return fmt::format("{}, row {}", file_of_block(block)->as_given(),
                       row - contents().blocks[first].begin);
  }

  std::unique_ptr<BlobCursor> read_blobs(const ColumnPath& column,
                                         arrow::MemoryPool* pool) const override {
    const auto type = field_at(schema(), column)->type();
    if (!holds_bytes(*type) && !is_text(*type)) return array_blobs(*this, column, pool);
    return std::make_unique<Blobs>(*this, column, *type, pool);
  }

  std::unique_ptr<ColumnCursor> read_columns(std::vector<ColumnPath> columns) const override {
    return std::make_unique<Plain>(*this, std::move(columns));
  }

 private:
  /// A column of bytes, of structs with "bytes" and "path", or of paths.
  class Blobs final : public BlobCursor {
   public:
    Blobs(const MemorySource& source, const ColumnPath& column, const arrow::DataType& type,
          arrow::MemoryPool* pool)
        : source_(source), pool_(pool) {
      if (type.id() == arrow::Type::STRUCT) {
        (bytes_path_ = column).emplace_back("bytes");
        (names_path_ = column).emplace_back("path");
      } else {
        (is_blob(type) ? bytes_path_ : names_path_) = column;
      }
    }

    Blob locate(int64_t row) override {
      const Contents& contents = source_.contents();
      if (const int64_t block = contents.block_of(row); block != block_) {
        bytes_ = strings_at(*source_.batches_[block], bytes_path_);
        names_ = strings_at(*source_.batches_[block], names_path_);
        block_ = block;
      }
      row -= contents.blocks[block_].begin;
      if (bytes_ && bytes_->IsValid(row)) {
        // The table stays in any case, so a copy would free nothing.
        return {.bytes = std::as_bytes(std::span<const char>(bytes_->GetView(row))),
                .owner = bytes_,
                .is_alone = true};
      }
      if (!names_ || names_->IsNull(row) || names_->GetView(row).empty()) return Blob::null();
      NamedFiles& named_files = *contents.named_files;
      const DataFile* table = source_.file_of_block(block_);
      if (table == nullptr && named_files.image_root().empty())
        return {.error = "the image has no bytes, and a table's paths need the option image_root"};
      return named_files.blob(table != nullptr ? *table : source_.in_image_root_,
                              names_->GetString(row), pool_);
    }

   private:
    using Strings = std::shared_ptr<arrow::LargeBinaryArray>;

    /// Null unless there are bytes or text. For the usual types, only the offsets are copied.
    static Strings strings_at(const arrow::RecordBatch& batch, const ColumnPath& path) {
      const auto array = path.empty() ? nullptr : array_at(batch, path);
      if (!array || !(is_blob(*array->type()) || is_text(*array->type()))) return nullptr;
      return std::static_pointer_cast<arrow::LargeBinaryArray>(
          value_of(arrow::compute::Cast(*array, arrow::large_binary())));
    }

    const MemorySource& source_;
    arrow::MemoryPool* pool_;
    ColumnPath bytes_path_;
    ColumnPath names_path_;
    int64_t block_ = -1;
    Strings bytes_;
    Strings names_;
  };

  struct Plain final : ColumnCursor {
    Plain(const MemorySource& of, std::vector<ColumnPath> columns)
        : source(of), paths(std::move(columns)) {}

    Columns at(int64_t row, int64_t max_rows) override {
      const int64_t block = source.contents().block_of(row);
      const auto part =
          source.batches_[block]->Slice(row - source.contents().blocks[block].begin, max_rows);
      Columns columns = {part->num_rows()};
      for (const ColumnPath& path : paths) columns.arrays.push_back(array_at(*part, path));
      return columns;
    }

    const MemorySource& source;
    std::vector<ColumnPath> paths;
  };

  arrow::RecordBatchVector batches_;
  std::vector<size_t> files_;
  DataFile in_image_root_;
};

}  // namespace

std::shared_ptr<Source> open_batches(const std::shared_ptr<Contents>& contents,
                                     arrow::RecordBatchVector batches, std::vector<size_t> files) {
  if (contents->format.empty()) contents->format = "arrow";
  try {
    // Unifying a schema with itself refuses repeated names.
    check(arrow::UnifySchemas({contents->schema, contents->schema}).status());
  } catch (...) {
    rethrow_as_error("the table");
  }
  return std::make_shared<MemorySource>(contents, std::move(batches), std::move(files));
}

}  // namespace smalti::dataset
